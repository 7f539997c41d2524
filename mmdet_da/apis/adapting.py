"""The main job: from the user's two folders to a trained detector."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from ..datasets import DomainDataset, class_names, read_labelled
from ..datasets.demo import write_split
from ..datasets.overlap import shared_images
from ..datasets.readers import remembering
from ..errors import InputError
from ..upstream.pickled_checkpoints import load_file
from . import recipe
from .configs import stock_config
from .reporting import report
from .runs import Run

Paths = str | Path | Sequence[str | Path]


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
    iters: int | None = None,
    seed: int = 0,
    baseline: bool = False,
    resume: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Trains a detector for the target domain in ``work_dir``, and returns what its ``results.json`` holds.

    Args:
        source: Labelled sets, in any format that the readers know.
        target: Folders of images, or labelled sets whose labels are not read.
        test: Labelled sets of the target domain. They are scored after the last step and influence nothing.
        method: A file of ``configs/_base_/methods``, by its name.
        preset: Detector, image size and schedule. By default ``standard`` on a GPU and ``tiny`` without.
        detector: An mmdet config, by path or zoo name, in place of the preset's detector.
        checkpoint: Trained weights of the detector to start from.
        classes: The classes to detect. By default all that have boxes in the source.
        aliases: From a class name in the files to the name that it should have.
        translated_source: A folder of the source images in the target's look, as HTCN trains on; likewise the target's.
        baseline: Whether to train source-only too, in ``work_dir/source-only``, for the report to compare with.
        cfg_options: Overrides of the method's composed config by dotted key, as for ``mim train``.
    """
    gpu = torch.cuda.is_available()
    preset = preset or ('standard' if gpu else 'tiny')
    stock = None if detector is None else stock_config(detector)
    runs = {method: Run(work_dir)}
    if baseline and method != 'source-only':
        runs = {'source-only': Run(Path(work_dir, 'source-only')), **runs}
    for run in runs.values():
        run.check_free(resume)

    with remembering():
        classes = _choose_classes(source, classes, dict(aliases), checkpoint)
        # As pairs, because mmengine does not quote a dict's keys when it writes a config.
        labelled = dict(classes=classes, aliases=list(dict(aliases).items()))
        domains = (
            dict(path=_absolute(source), **labelled, translated=translated_source and _absolute(translated_source)[0]),
            dict(path=_absolute(target), translated=translated_target and _absolute(translated_target)[0]),
            None if test is None else dict(path=_absolute(test), **labelled, test_mode=True),
        )
        steps = recipe.compose(preset, method, classes, stock, iters, seed).train_cfg.max_iters  # the baseline's too
        configs = {name: recipe.compose(preset, name, classes, stock, steps, seed) for name in runs}
        _announce(*domains)
        for name, cfg in configs.items():
            # On a CPU the network needs every core, and loading is a small part of a step.
            recipe.set_data(cfg, *domains, workers=min(os.cpu_count() or 1, 4) if gpu else 0)
            if checkpoint is not None:
                recipe.drop_pretraining(cfg.model)
                cfg.load_from = _absolute(checkpoint)[0]
            if name == method:
                cfg.merge_from_dict(dict(cfg_options or {}))
            place = torch.cuda.get_device_name() if gpu else 'the CPU'
            _say(f'Training {name} with the preset {preset} on {place}: {cfg.train_cfg.max_iters} steps.')
            runs[name].train(cfg, resume)
        report([run.folder for run in runs.values()], runs[method].folder / 'report.html')
    return runs[method].results()


def demo(work_dir: str | Path = 'work_dirs/demo', seed: int = 0, iters: int = 400) -> dict[str, float]:
    """Clear weather to fog, on scenes drawn here. Returns the AP50 in fog of source-only and of the method."""
    folder = Path(work_dir)
    clear, fog, test = (write_split(folder / 'scenes', split) for split in ('clear', 'fog', 'fog-test'))
    adapted = adapt(
        clear, fog.parent, folder, test=test, preset='tiny', iters=iters, seed=seed, baseline=True, resume=True
    )
    return {'source-only': Run(folder / 'source-only').results()['ap50'], adapted['method']: adapted['ap50']}


def _absolute(paths: Paths) -> list[str]:
    return [str(Path(path).expanduser().absolute()) for path in ([paths] if isinstance(paths, str | Path) else paths)]


def _say(message: str) -> None:
    print(message, file=sys.stderr)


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
        trained = load_file(checkpoint).get('meta', {}).get('dataset_meta', {}).get('classes', ())
        same = class_names.match(trained, classes, aliases)
        if len(trained) == len(set(same.values())) == len(classes):
            return list(same.values())
    return classes


def _announce(source: dict[str, Any], target: dict[str, Any], test: dict[str, Any] | None) -> None:
    """Reads every domain, so that a mistake in one stops the run before it has written anything."""
    given = dict(Source=source, Target=target, Test=test)
    read = {role: DomainDataset(**domain, quiet=True).images for role, domain in given.items() if domain}
    for role, images in read.items():
        boxes = ', '.join(f'{count} {name}' for name, count in images.counts().items())
        _say(f'{role}: {len(images)} images' + (f' ({images.format}); {boxes}' if boxes else ''))
        for problem in images.problems:
            _say(f'  {problem}')
    for role in ('Source', 'Target') if test else ():
        if shared := shared_images(read[role], read['Test']):
            _say(
                f'  {len(shared)} test image(s) are in the {role.lower()} too, such as {shared[0]}: the score flatters.'
            )
