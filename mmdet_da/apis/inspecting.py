"""What a data set holds, and what is wrong with it."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets import ImageSet, checks, read_images, read_labelled
from ..datasets.image_set import ANY_CLASS
from ..datasets.overlap import shared_images
from ..datasets.readers import NoLabels
from ..datasets.readers.splits import Split, may_have_held_out_split
from ..devices import choose_device
from ..errors import InputError
from ..structures import Detection
from ..upstream.process_state import without_library_warnings
from ..visualization.pictures import contact_sheet, save_drawing
from .configs import shipped
from .fitness import small_boxes
from .ownership import claim, is_drawing
from .recipe import default_preset
from .surveying import size_from_source
from .tiling import from_source

STOPS_A_RUN = 'Stops a run: '
"""The start of a problem that must be put right."""

_SAMPLES = 12


@without_library_warnings()
def inspect(
    path: str | Path, test: str | Path | None = None, sheet: str | Path | None = None, preset: str | None = None
) -> dict[str, Any]:
    """Decodes every image. Returns the ``format``, the count of ``images``, ``boxes`` by class, and the ``problems``.

    Args:
        test: A test set to check for images that are in ``path`` too. By default, its own held-out split.
        sheet: A picture to write, of a few images with their boxes.
        preset: The one for whose image size boxes may be too small. By default, that of ``adapt``.
    """
    if sheet is not None:
        claim(Path(sheet).expanduser(), is_drawing)
    images = _read(path, None)
    undecodable, blank = checks.decode_all(images, range(len(images)))
    problems = [*(STOPS_A_RUN + fault for fault in (*images.faults, *undecodable.values())), *images.problems]
    if len(images.boxes):
        cfg = shipped('preset', preset or default_preset(choose_device()))
        if not ((tiling := from_source(cfg, images)) and tiling.always):
            size_from_source(cfg, images)
            problems += small_boxes(images, cfg)
    else:
        problems += blank
    if test is not None:
        problems += _overlap(_read(path, 'train'), _read(test, 'test'))
    elif may_have_held_out_split(Path(path).expanduser()):
        with suppress(InputError):  # a split that cannot be read is among the problems
            training, held_out = _read(path, 'train'), _read(path, 'test')
            problems += [] if np.array_equal(training.paths, held_out.paths) else _overlap(training, held_out)

    sound = images.subset(np.setdiff1d(np.arange(len(images)), list(undecodable)).astype(int))
    if sheet is not None and len(sound):
        samples = [(sound.path(index), _objects(sound, index)) for index in sound.spread(_SAMPLES)]
        save_drawing(contact_sheet(samples), Path(sheet).expanduser())
    boxes = {name: count for name, count in images.counts().items() if count}
    return dict(format=images.format, images=len(images), boxes=boxes, problems=problems)


def _read(path: str | Path, split: Split) -> ImageSet:
    try:
        return read_labelled(path, split, strict=False)
    except NoLabels:
        return read_images(path, split, strict=False)


def _overlap(training: ImageSet, held_out: ImageSet) -> list[str]:
    shared = shared_images(training, held_out)
    return [f'{len(shared)} test image(s) overlap with the training images, such as {shared[0]}.'] if shared else []


def _objects(images: ImageSet, index: int) -> list[Detection]:
    own, objects = images.boxes_of(index), []
    for label, box, ignored in zip(
        images.labels[own].tolist(), images.boxes[own].tolist(), images.ignored[own], strict=True
    ):
        name = 'any class' if label == ANY_CLASS else images.classes[label]
        objects.append(Detection(f'{name} (ignored)' if ignored else name, label, 1.0, box))
    return objects
