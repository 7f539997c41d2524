"""The main job: from the user's two folders to a trained detector."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..checkpoints import classes_of, weights_of
from ..config_tree import first, nodes, plain
from ..datasets import DomainDataset, ImageSet, checks, class_names, read_labelled
from ..datasets.demo import write_split
from ..datasets.overlap import shared_images
from ..datasets.readers import remembering
from ..devices import choose_device, describe
from ..engine.resuming import differences, refuse_changes
from ..errors import InputError, say
from ..upstream.pickled_checkpoints import load_file
from ..upstream.process_state import borrowed_process
from . import fitness, loggers, ranks, recipe, surveying, tiling, training
from .configs import import_modules, stock_config
from .options import apply_options
from .ownership import locked
from .reporting import conclude, report
from .runs import Run

Paths = str | Path | Sequence[str | Path]

_LOOKED_AT = 32  # target images that are decoded at the start, to tell whether they are blank
_SMALL_TOKENS = 3 * 384  # the channels that vit-small takes from its ViT
_OF_THE_MACHINE = ('path', 'translated', 'num_workers', 'load_from', 'import_paths', 'vis_backends')


def adapt(
    source: Paths,
    target: Paths,
    work_dir: str | Path,
    *,
    test: Paths | None = None,
    method: str = 'auto',
    preset: str | None = None,
    detector: str | Path | None = None,
    checkpoint: str | Path | None = None,
    classes: Sequence[str] | None = None,
    aliases: class_names.Aliases | Sequence[tuple[str, str]] = (),
    translated_source: str | Path | None = None,
    translated_target: str | Path | None = None,
    image_size: int | None = None,
    tile_size: int | None = None,
    iters: int | None = None,
    seed: int = 0,
    baseline: bool = False,
    resume: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
    device: str | None = None,
    devices: int = 1,
    logger: str | Sequence[str] = (),
) -> dict[str, Any]:
    """Trains a detector for the target domain in ``work_dir``, and returns what its ``results.json`` holds.

    Args:
        source: Labelled sets, in any format that the readers know.
        target: Folders of images, videos, or labelled sets whose labels are not read.
        test: Labelled sets of the target domain. They are scored after the last step and influence nothing.
        method: The name of a file of ``configs/_base_/methods`` or the path of one's own; or several, joined by ``+``.
        preset: Detector, image size and schedule. By default ``vit-base`` on a GPU and ``vit-small`` without; for
            a detector, checkpoint or resumed run of another kind, ``standard`` and ``tiny``.
        detector: An mmdet config, by path or zoo name, in place of the preset's detector.
        checkpoint: Trained weights of the detector to start from: a file, a run folder or an export.
        classes: The classes to detect. By default all that have boxes in the source.
        aliases: From a class name in the files to the name that it should have.
        translated_source: A folder of the source images in the target's look, as HTCN trains on; likewise the target's.
        image_size: The long side, in pixels. By default the preset's; the ViT presets choose it from the data.
        tile_size: The side of the tiles that larger images are cut into, or 0 for none. By default from the data.
        baseline: Whether to train the same recipe without the target too, in ``work_dir/source-only``, for the report.
        cfg_options: Overrides of the method's composed config by dotted key, as for ``mim train``.
        device: ``cpu``, ``cuda`` or ``cuda:N``. By default a GPU if there is one that works.
        devices: How many processes share each batch under torchrun, each on a GPU or a part of the cores.
        logger: Any of ``tensorboard``, ``mlflow`` and ``wandb``.
    """
    run, chosen, options = Run(work_dir), choose_device(device), dict(cfg_options or {})
    trackers = [logger] if isinstance(logger, str) else list(logger)
    loggers.check(trackers)
    ranks.check(devices, chosen)
    training.check_free(run, resume)
    with borrowed_process(chosen), remembering(), ExitStack() as locks:
        stock = None if detector is None else stock_config(detector)
        if checkpoint is not None and Path(checkpoint).expanduser().is_dir():
            checkpoint = Run(checkpoint).checkpoint()
        preset = preset or recipe.default_preset(chosen, _given_backbone(run, stock, checkpoint))
        classes = _choose_classes(source, classes, dict(aliases), checkpoint)
        # As pairs, because mmengine does not quote a dict's keys when it writes a config.
        labelled = dict(classes=classes, aliases=list(dict(aliases).items()))
        domains: tuple[Any, Any, Any] = (
            dict(path=_absolute(source), **labelled, translated=translated_source and _absolute(translated_source)[0]),
            dict(path=_absolute(target), translated=translated_target and _absolute(translated_target)[0]),
            None if test is None else dict(path=_absolute(test), **labelled, test_mode=True),
        )
        cfg = recipe.compose(preset, str(method), classes, stock, iters, seed)
        source_images, target_images = _announce(*domains)
        # On a CPU the network needs every core, and loading is a small part of a step.
        recipe.set_data(cfg, *domains, workers=min(os.cpu_count() or 1, 4) if chosen.type == 'cuda' else 0)
        if checkpoint is not None:
            recipe.drop_pretraining(cfg.model)
            cfg.load_from = _absolute(checkpoint)[0]
        recipe.share_batch(cfg, devices)
        # A run of format 1 has no tiling, and goes on without.
        tiled = (
            None
            if run.started and not run.config().get('tiling')
            else tiling.from_source(cfg, source_images, tile_size)
        )
        tiling.apply(cfg, tiled)
        if tiled and tiled.always:
            say(f'Images of more than {tiled.side} pixels are cut into tiles of that side.')
            source_images = DomainDataset(**domains[0], quiet=True, tile_side=tiled.side).images
        problems = fitness.make_room(cfg, source_images.most_objects())
        usual_size = surveying.size_from_source(cfg, source_images, image_size)
        apply_options(cfg, options)
        import_modules(cfg, Path.cwd())

        # The adapted run goes first, so that a mistake in its settings does not wait for the baseline.
        runs = {run: cfg}
        if baseline and recipe.uses_target(cfg):
            runs[Run(run.folder / 'source-only')] = recipe.fair_baseline(cfg)
        elif baseline:
            say(f'{cfg.method} uses no target images, so it is its own baseline.')
        if tiled and not tiled.always and 'tiling' in cfg:
            for_target = tiling.for_target(cfg, run, tiled, target_images, chosen)
            for own_cfg in runs.values():  # the baseline is scored in the same way
                tiling.apply(own_cfg, for_target, streams=('target',))
        surveying.fit_to_target(cfg, run, chosen, options, usual_size)
        for problem in (*problems, *fitness.small_boxes(source_images, cfg)):
            say(f'Warning: {problem}')
        for own, own_cfg in runs.items():
            locks.enter_context(locked(own.folder))
            training.check_free(own, resume)
            if own.started:
                _check_same_settings(own, own_cfg)
        for own, own_cfg in runs.items():
            steps = own_cfg.train_cfg.max_iters
            say(f'Training {own_cfg.method} with the preset {preset} on {describe(chosen)}: {steps} steps.')
            if trackers:
                loggers.add(own_cfg, trackers, own.folder, run.folder)
            arguments = own, _newest(own) if resume else None, options if own is run else {}
            if devices == 1:
                training.train_with_progress(own_cfg, *arguments)
            else:
                ranks.launch(devices, training.train_as_a_rank, plain(own_cfg.to_dict()), chosen.type, *arguments)
        conclude(list(runs), str(chosen))
        report([own.folder for own in runs], run.folder / 'report.html', str(chosen))
    return run.results()


def demo(
    work_dir: str | Path = 'work_dirs/demo', seed: int = 0, iters: int = 400, device: str | None = None
) -> dict[str, float]:
    """Clear weather to fog, on scenes drawn here. Returns the AP50 in fog without the target, and of the method."""
    folder = Path(work_dir)
    clear, fog, test = (write_split(folder / 'scenes', split) for split in ('clear', 'fog', 'fog-test'))
    settings: dict[str, Any] = dict(preset='tiny', iters=iters, seed=seed, device=device)
    adapted = adapt(clear, fog.parent, folder, test=test, baseline=True, resume=Run(folder).started, **settings)
    return {'source-only': Run(folder / 'source-only').results()['ap50'], adapted['method']: adapted['ap50']}


def _given_backbone(run: Run, stock: Config | None, checkpoint: str | Path | None) -> str | None:
    """The kind, for ``default_preset``, of the detector that the user brings or goes on with."""
    if model := (run.config() if run.started else stock or {}).get('model'):
        name = (first(model, 'vit') or {}).get('model')
        return 'other' if name is None else 'vit-base' if '_base_' in name else 'vit-small'
    if checkpoint is None:
        return None
    projection = weights_of(load_file(checkpoint), checkpoint).get('detector.backbone.from_tokens.weight')
    return 'other' if projection is None else 'vit-base' if projection.shape[1] > _SMALL_TOKENS else 'vit-small'


def _newest(run: Run) -> Path | None:
    newest = run.checkpoint(whole=True) if run.started else None
    say(f'Resuming from {newest}.' if newest else f'Nothing to resume in {run.folder}; starting from step 1.')
    return newest


def _check_same_settings(run: Run, cfg: Config) -> None:
    """Paths may change, as when a project is moved: the checkpoint knows its data by a fingerprint."""
    before, now = plain(run.config().to_dict()), plain(cfg.to_dict())
    moves = [own for own in differences(before['train_dataloader'], now['train_dataloader']) if '.path ' in own]
    for node in nodes([before, now]):
        for key in _OF_THE_MACHINE:
            node.pop(key, None)
    refuse_changes(run.folder, list(differences(before, now)))
    if moves:
        say(f'{run.folder} was started with {"; ".join(moves)}.')


def _absolute(paths: Paths) -> list[str]:
    return [str(Path(path).expanduser().absolute()) for path in ([paths] if isinstance(paths, str | Path) else paths)]


def _choose_classes(
    source: Paths, wanted: Sequence[str] | None, aliases: class_names.Aliases, checkpoint: str | Path | None
) -> list[str]:
    counts = [read_labelled(path, 'train').counts() for path in _absolute(source)]
    found = list(dict.fromkeys(name for own in counts for name, count in own.items() if count))
    if not found:
        raise InputError(f'{", ".join(_absolute(source))}: no boxes to train on.')
    classes = list(dict.fromkeys(wanted)) if wanted else class_names.infer(found, aliases)
    if missing := [name for name in classes if name not in class_names.match(found, classes, aliases).values()]:
        raise class_names.mismatch(', '.join(_absolute(source)), missing, found, classes)
    if checkpoint is not None:
        # Its head is worth keeping only if each class stays in its place.
        trained = classes_of(load_file(checkpoint))
        same = class_names.match(trained, classes, aliases)
        if len(trained) == len(set(same.values())) == len(classes):
            return list(same.values())
    return classes


def _announce(source: dict[str, Any], target: dict[str, Any], test: dict[str, Any] | None) -> tuple[ImageSet, ImageSet]:
    """Reads every domain, so that a mistake in one stops the run before it has written anything."""
    given = dict(Source=source, Target=target, Test=test)
    read = {role: DomainDataset(**domain, quiet=True).images for role, domain in given.items() if domain}
    for role, images in read.items():
        boxes = ', '.join(f'{count} {name}' for name, count in images.counts().items())
        say(f'{role}: {len(images)} images' + (f' ({images.format}); {boxes}' if boxes else ''))
        for problem in images.problems:
            say(f'  {problem}')
    for role in ('Source', 'Target') if test else ():
        if shared := shared_images(read[role], read['Test']):
            say(
                f'  {len(shared)} test image(s) are in the {role.lower()} too, such as {shared[0]}: the score flatters.'
            )
    for problem in checks.decode_all(read['Target'], read['Target'].spread(_LOOKED_AT))[1]:
        say(f'Warning: in the target, {problem}')
    return read['Source'], read['Target']
