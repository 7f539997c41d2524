"""What every reader ends with: checking labels against the images, and packing both into an ``ImageSet``."""

import math
import os
from array import array
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ..decoding import Header, read_header
from ..image_set import ANY_CLASS, ImageSet
from ..pipelines import resized
from .files import left_out, some

Box = tuple[str | None, float, float, float, float, bool]
"""Class name, x1, y1, x2, y2, ignored. A region that is ignored for every class has no name."""


class Entry(NamedTuple):
    """One image as a label file describes it."""

    path: Path | str
    """The file, or the name under which none was found."""
    boxes: Sequence[Box] | Callable[[], Sequence[Box]] = ()
    """The boxes, or a function that reads them from a file of their own."""
    size: tuple[int, int] | None = None
    """The width and height that the label file states."""
    relative: bool = False
    """Whether the boxes are shares of the width and height, and not pixels."""
    id: int | str | None = None

    @staticmethod
    def stated(width: Any, height: Any) -> tuple[int, int] | None:
        """A size from a label file. Tools that do not know it write nothing or 0."""
        size = round(float(width or 0)), round(float(height or 0))
        return size if min(size) > 0 else None


def enclosing(corners: Sequence[float], degrees: float) -> tuple[float, float, float, float]:
    """The upright box around one that is turned about its centre."""
    x1, y1, x2, y2 = corners
    if not degrees:
        return x1, y1, x2, y2
    cos, sin = (abs(function(math.radians(degrees))) for function in (math.cos, math.sin))
    width, height = (x2 - x1) * cos + (y2 - y1) * sin, (x2 - x1) * sin + (y2 - y1) * cos
    return (x1 + x2 - width) / 2, (y1 + y2 - height) / 2, (x1 + x2 + width) / 2, (y1 + y2 + height) / 2


def assemble(
    format: str,
    origin: Path,
    entries: Iterable[Entry],
    classes: Iterable[str] = (),
    problems: Sequence[str] = (),
    faults: Sequence[str] = (),
) -> ImageSet:
    """Reads each image's header. An image that is missing, unreadable or resized becomes one of the set's faults."""
    indices = {name: index for index, name in enumerate(dict.fromkeys(classes))}
    paths: list[bytes] = []
    faults, ids, sizes, missing, drawings, animations = list(faults), [], [], [], [], []
    numbers, images, labels, ignored = array('d'), array('q'), array('q'), array('b')
    for entry in entries:
        if isinstance(entry.path, str):
            missing.append(repr(entry.path))
            continue
        try:
            header = read_header(entry.path)
            boxes = _upright_boxes(entry, header)
        except InputError as error:
            faults.append(str(error))
            continue
        if header.is_drawing:
            drawings.append(entry.path)
            continue
        if header.has_more_frames:
            animations.append(entry.path)
        for name, *sides, flag in boxes:
            numbers.extend(sides)
            images.append(len(paths))
            labels.append(ANY_CLASS if name is None else indices.setdefault(name, len(indices)))
            ignored.append(flag)
        ids.append(len(paths) if entry.id is None else entry.id)
        paths.append(os.fsencode(entry.path))
        sizes.append(header.size)
    if missing:
        total = len(missing) + len(paths)
        faults.append(f'{origin}: {len(missing)} of {total} images are not where the labels say: {some(missing)}.')
    problems = [*problems, *left_out('picture(s) were drawn by mmdet-da', drawings)]
    if not (paths or faults):
        raise InputError(' '.join([f'{origin}: no images.', *problems]))
    if animations:
        problems.append(
            f'{len(animations)} file(s) have several frames, and only the first is read: {some(animations)}.'
        )

    corners, owners, extent = np.array(numbers).reshape(-1, 4), np.array(images), np.array(sizes, int).reshape(-1, 2)
    inside = corners.clip(0, np.tile(extent[owners], 2))
    usable = (inside[:, 2:] > inside[:, :2]).all(1) & np.isfinite(corners).all(1)
    for odd, what in (
        (~usable, 'have no area inside their image and are left out'),
        (usable & (abs(inside - corners) > 1.5).any(1), 'reach outside their image and are cut to it'),
    ):
        if odd.any():
            names = [os.fsdecode(paths[owner]) for owner in np.unique(owners[odd])]
            problems.append(f'{odd.sum()} box(es) {what}, in {some(names)}.')
    return ImageSet(
        format=format,
        classes=tuple(indices),
        paths=np.array(paths, bytes),
        sizes=extent,
        ids=np.array(ids),
        images=owners[usable],
        boxes=inside[usable].astype(np.float32),
        labels=np.array(labels)[usable],
        ignored=np.array(ignored, bool)[usable],
        problems=tuple(f'{origin}: {problem}' for problem in problems),
        faults=tuple(faults),
    )


def _upright_boxes(entry: Entry, header: Header) -> Sequence[Box]:
    """The boxes in pixels of the image as a viewer shows it."""
    (width, height), boxes = header.size, entry.boxes() if callable(entry.boxes) else entry.boxes
    if entry.relative:
        return [(name, a * width, b * height, c * width, d * height, flag) for name, a, b, c, d, flag in boxes]
    if not (boxes and entry.size) or entry.size == header.size:
        return boxes
    if entry.size != header.stored_size:
        raise resized(entry.path, header.size, entry.size)
    # The labelling tool ignored the rotation: transpose, then mirror as the EXIF orientation says.
    boxes = [(name, y1, x1, y2, x2, flag) for name, x1, y1, x2, y2, flag in boxes]
    if header.orientation in (6, 7):
        boxes = [(name, width - x2, y1, width - x1, y2, flag) for name, x1, y1, x2, y2, flag in boxes]
    if header.orientation in (7, 8):
        boxes = [(name, x1, height - y2, x2, height - y1, flag) for name, x1, y1, x2, y2, flag in boxes]
    return boxes
