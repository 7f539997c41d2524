"""The main job: from the user's two folders to a trained detector."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

from mmengine.config import Config

from ..config_tree import nodes, plain
from ..datasets import class_names
from ..datasets.demo import write_split
from ..datasets.readers import remembering
from ..devices import choose_device, describe
from ..engine.resuming import differences, refuse_changes
from ..errors import say
from ..upstream.process_state import borrowed_process
from . import loggers, ranks, training
from .configuring import Paths, configure
from .ownership import locked
from .reporting import conclude, report
from .runs import Run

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
    baseline: bool | Literal['only'] = False,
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
            With ``only``, that takes the run's place.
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
        runs, preset = configure(
            run,
            chosen,
            options,
            source=source,
            target=target,
            test=test,
            method=method,
            preset=preset,
            detector=detector,
            checkpoint=checkpoint,
            classes=classes,
            aliases=aliases,
            translated_source=translated_source,
            translated_target=translated_target,
            image_size=image_size,
            tile_size=tile_size,
            iters=iters,
            seed=seed,
            baseline=baseline,
            devices=devices,
        )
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
            arguments = own, _newest(own) if resume else None, options if own is run and baseline != 'only' else {}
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
