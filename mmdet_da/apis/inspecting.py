"""What a data set holds."""

from pathlib import Path
from typing import Any

import numpy as np

from ..datasets import ImageSet, read_images, read_labelled
from ..datasets.overlap import shared_images
from ..datasets.readers import NoLabels
from ..datasets.readers.splits import Split, may_have_held_out_split
from ..visualization.pictures import Detection, contact_sheet

_SAMPLES = 12


def inspect(path: str | Path, test: str | Path | None = None, sheet: str | Path | None = None) -> dict[str, Any]:
    """The ``format``, the count of ``images``, ``boxes`` by class, and a list of ``problems``.

    Args:
        test: A test set to check for images that are in ``path`` too. By default, its own held-out split.
        sheet: A picture to write, of a few images with their boxes.
    """
    images = _read(path, None)
    problems = list(images.problems)
    if test is not None or may_have_held_out_split(Path(path).expanduser()):
        training, held_out = _read(path, 'train'), _read(test or path, 'test')
        has_two_splits = test is not None or not np.array_equal(training.paths, held_out.paths)
        if has_two_splits and (shared := shared_images(training, held_out)):
            problems.append(f'{len(shared)} test image(s) overlap with the training images, such as {shared[0]}.')
    if sheet is not None:
        places = np.unique(np.linspace(0, len(images) - 1, _SAMPLES).astype(int))
        Path(sheet).parent.mkdir(parents=True, exist_ok=True)
        contact_sheet([(images.path(place), _objects(images, place)) for place in places]).save(sheet)
    boxes = {name: count for name, count in images.counts().items() if count}
    return dict(format=images.format, images=len(images), boxes=boxes, problems=problems)


def _read(path: str | Path, split: Split) -> ImageSet:
    try:
        return read_labelled(path, split)
    except NoLabels:
        return read_images(path, split)


def _objects(images: ImageSet, place: int) -> list[Detection]:
    own = images.boxes_of(place)
    rows = zip(images.labels[own].tolist(), images.boxes[own].tolist(), images.ignored[own], strict=True)
    return [
        Detection(images.classes[label] + ' (ignored)' * int(ignored), label, 1.0, box) for label, box, ignored in rows
    ]
