"""From the user's data and options to the config of a run."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from mmengine.config import Config

from ..checkpoints import classes_of, weights_of
from ..config_tree import first
from ..datasets import DomainDataset, ImageSet, checks, class_names, read_labelled
from ..datasets.overlap import shared_images
from ..datasets.tiles import Tiling
from ..errors import InputError, say
from ..upstream.pickled_checkpoints import load_file
from . import fitness, recipe, surveying, tiling
from .configs import import_modules, stock_config
from .options import apply_options
from .runs import Run

Paths = str | Path | Sequence[str | Path]

_LOOKED_AT = 32  # target images that are decoded at the start, to tell whether they are blank
_SMALL_TOKENS = 3 * 384  # the channels that vit-small takes from its ViT


def configure(
    run: Run,
    device: torch.device,
    options: Mapping[str, Any],
    *,
    source: Paths,
    target: Paths,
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
    baseline: bool | Literal['only'] = False,
    devices: int = 1,
) -> tuple[dict[Run, Config], str]:
    """Returns the config of the run, then that of its baseline, and the preset's name. The keywords are ``adapt``'s.

    Args:
        options: Overrides by dotted key.
    """
    stock = None if detector is None else stock_config(detector)
    if checkpoint is not None and Path(checkpoint).expanduser().is_dir():
        checkpoint = Run(checkpoint).checkpoint()
    preset = preset or recipe.default_preset(device, _given_backbone(run, stock, checkpoint))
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
    recipe.set_data(cfg, *domains, workers=min(os.cpu_count() or 1, 4) if device.type == 'cuda' else 0)
    if checkpoint is not None:
        recipe.drop_pretraining(cfg.model)
        cfg.load_from = _absolute(checkpoint)[0]
    recipe.share_batch(cfg, devices)
    if image_size is not None:
        surveying.set_image_size(cfg, image_size)
    # A run of format 1 has no tiling, and goes on without.
    tiled = (
        None if run.started and not run.config().get('tiling') else tiling.from_source(cfg, source_images, tile_size)
    )
    tiling.apply(cfg, tiled)
    if tiled and tiled.always:
        say(f'Images of more than {tiled.side} pixels are cut into tiles of that side.')
        source_images = DomainDataset(**domains[0], quiet=True, tile_side=tiled.side).images
    problems = fitness.make_room(cfg, source_images.most_objects())
    usual_size = surveying.size_from_source(cfg, source_images) if image_size is None else None
    apply_options(cfg, options)
    import_modules(cfg, Path.cwd())

    # The adapted run goes first, so that a mistake in its settings does not wait for the baseline.
    runs = {run: cfg}
    if baseline and recipe.uses_target(cfg):
        runs[run if baseline == 'only' else Run(run.folder / 'source-only')] = recipe.fair_baseline(cfg)
    elif baseline:
        say(f'{cfg.method} uses no target images, so it is its own baseline.')
    if tiled and not tiled.always and Tiling.of(cfg) == tiled:
        for_target = tiling.for_target(cfg, run, tiled, target_images, device)
        for own_cfg in runs.values():  # the baseline is scored in the same way
            tiling.apply(own_cfg, for_target, streams=('target',))
    surveying.fit_to_target(runs[run], run, device, options, usual_size)
    for problem in (*problems, *fitness.small_boxes(source_images, runs[run])):
        say(f'Warning: {problem}')
    return runs, preset


def _given_backbone(run: Run, stock: Config | None, checkpoint: str | Path | None) -> str | None:
    """The kind, for ``default_preset``, of the detector that the user brings or goes on with."""
    if model := (run.config() if run.started else stock or {}).get('model'):
        name = (first(model, 'vit') or {}).get('model')
        return 'other' if name is None else 'vit-base' if '_base_' in name else 'vit-small'
    if checkpoint is None:
        return None
    projection = weights_of(load_file(checkpoint), checkpoint).get('detector.backbone.from_tokens.weight')
    return 'other' if projection is None else 'vit-base' if projection.shape[1] > _SMALL_TOKENS else 'vit-small'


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
