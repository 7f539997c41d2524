"""What every reader ends with: checking labels against the images, and packing both into an ``ImageSet``."""

import os
from array import array
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags

from ...errors import InputError
from ..image_set import ImageSet
from .limits import open_image

Box = tuple[str, float, float, float, float, bool]
"""Class name, x1, y1, x2, y2, ignored."""

_EXAMPLES = 3


class Entry(NamedTuple):
    """One image as a label file describes it."""

    path: Path | str
    """The file, or the name under which none was found."""
    boxes: Sequence[Box] = ()
    size: tuple[int, int] | None = None
    """The width and height that the label file states."""
    relative: bool = False
    """Whether the boxes are shares of the width and height, and not pixels."""

    @staticmethod
    def stated(width: Any, height: Any) -> tuple[int, int] | None:
        """A size from a label file. Tools that do not know it write nothing or 0."""
        size = round(float(width or 0)), round(float(height or 0))
        return size if min(size) > 0 else None


def assemble(
    format: str, origin: Path, entries: Iterable[Entry], classes: Iterable[str] = (), problems: Sequence[str] = ()
) -> ImageSet:
    """Reads each image's header, so that a missing, unreadable or resized image stops the run before it starts."""
    places = {name: place for place, name in enumerate(dict.fromkeys(classes))}
    paths: list[bytes] = []
    sizes, missing = [], []
    numbers, images, labels, ignored = array('d'), array('q'), array('q'), array('b')
    for entry in entries:
        if isinstance(entry.path, str):
            missing.append(entry.path)
            continue
        size, boxes = _upright(entry, entry.path)
        for name, *sides, flag in boxes:
            numbers.extend(sides)
            images.append(len(paths))
            labels.append(places.setdefault(name, len(places)))
            ignored.append(flag)
        paths.append(os.fsencode(entry.path))
        sizes.append(size)
    if missing:
        raise InputError(
            f'{origin}: {len(missing)} of {len(missing) + len(paths)} images are not where the labels say, '
            f'such as {", ".join(map(repr, missing[:_EXAMPLES]))}.'
        )
    if not paths:
        raise InputError(f'{origin}: no images.')

    corners, owners, extent = np.array(numbers).reshape(-1, 4), np.array(images), np.array(sizes)
    inside = corners.clip(0, np.tile(extent[owners], 2))
    usable = (inside[:, 2:] > inside[:, :2]).all(1) & np.isfinite(corners).all(1)
    notes = [f'{origin}: {problem}' for problem in problems]
    for faulty, what in (
        (~usable, 'have no area inside their image and are left out'),
        (usable & (abs(inside - corners) > 1.5).any(1), 'reach outside their image and are cut to it'),
    ):
        if faulty.any():
            notes.append(f'{origin}: {faulty.sum()} box(es) {what}, first in {os.fsdecode(paths[owners[faulty][0]])}.')
    return ImageSet(
        format=format,
        classes=tuple(places),
        paths=np.array(paths),
        sizes=extent,
        images=owners[usable],
        boxes=inside[usable].astype(np.float32),
        labels=np.array(labels)[usable],
        ignored=np.array(ignored, bool)[usable],
        problems=tuple(notes),
    )


def _upright(entry: Entry, path: Path) -> tuple[tuple[int, int], Sequence[Box]]:
    """The image's size as a viewer shows it, and its boxes in that frame."""
    try:
        with open_image(path) as image:
            stored = image.size
            # Asking a PNG that has shown no EXIF data so far would decode it.
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1) if 'exif' in image.info else 1
    except (OSError, SyntaxError) as error:
        raise InputError(f'{path}: not a readable image ({error}).') from None
    width, height = stored[::-1] if orientation in (5, 6, 7, 8) else stored
    boxes = entry.boxes
    if entry.relative:
        boxes = [(name, a * width, b * height, c * width, d * height, flag) for name, a, b, c, d, flag in boxes]
    elif boxes and entry.size and entry.size != (width, height):
        if entry.size != stored:
            raise InputError(
                f'{path} is {width}×{height}, but its labels are for {entry.size[0]}×{entry.size[1]}. '
                'Was it resized after labelling?'
            )
        # The labelling tool ignored the rotation: transpose, then mirror as the EXIF orientation says.
        boxes = [(name, y1, x1, y2, x2, flag) for name, x1, y1, x2, y2, flag in boxes]
        if orientation in (6, 7):
            boxes = [(name, width - x2, y1, width - x1, y2, flag) for name, x1, y1, x2, y2, flag in boxes]
        if orientation in (7, 8):
            boxes = [(name, x1, height - y2, x2, height - y1, flag) for name, x1, y1, x2, y2, flag in boxes]
    return (width, height), boxes
