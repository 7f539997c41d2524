"""Cutting images that are too large for their objects into square tiles. Boxes and windows are x1, y1, x2, y2."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from . import scratch
from .decoding import decode
from .image_set import MOST_EMPTY, WHOLE, ImageSet

OVERLAP = 0.2
"""The least that neighbours have in common, as a share of the side."""
_LARGER, _FAR_LARGER = 1.25, 4.5  # than a tile
_MOST_UNLABELLED = 2000


class Tiling(NamedTuple):
    """A config's ``tiling``."""

    side: int
    """Of a square whose pixels the detector sees at the scale that it is used to."""
    always: bool = False
    """Whether it was trained for tiles. If not, an image gets them only if its objects seem too small."""

    @staticmethod
    def of(config: Any) -> 'Tiling | None':
        return Tiling(**config['tiling']) if config.get('tiling') else None

    def concerns(self, size: Sequence[int]) -> bool:
        """Whether an image of this width and height is large enough to be cut."""
        return max(size) > self.side * (_LARGER if self.always else _FAR_LARGER)

    def windows(self, size: Sequence[int]) -> np.ndarray:
        """(T, 4), row by row."""
        starts = []
        for length in size:
            room = max(length - self.side, 0)
            starts.append(np.linspace(0, room, math.ceil(room / (self.side * (1 - OVERLAP))) + 1).round().astype(int))
        corners = np.stack(np.meshgrid(*starts), -1).reshape(-1, 2)
        return np.hstack([corners, np.minimum(corners + self.side, size)])


def cut(images: ImageSet, side: int) -> ImageSet:
    """The set with tiles in place of its large images. An object that a tile shows little of is ignored there."""
    tiling = Tiling(side, always=True)
    is_large = np.array([tiling.concerns(size) for size in images.sizes.tolist()])
    if not is_large.any():
        return images
    large, folder = np.flatnonzero(is_large), scratch.Scratch()
    planned = [_plan(images, index, tiling) for index in large.tolist()]
    owners = np.repeat(np.arange(len(large)), [len(own) for own in planned])
    plan = ImageSet.join(planned)
    kept = _choose(plan, max(scratch.PIXELS // side**2, 1))
    plan, owners, paths = plan.subset(kept), owners[kept], []
    firsts = np.searchsorted(owners, owners)
    numbers = kept - np.cumsum([0, *map(len, planned)])[owners]
    for first in tqdm(np.unique(firsts), 'Cutting tiles', unit='image', disable=None, leave=False, delay=1):
        index = large[owners[first]]
        picture, windows = decode(images.path(index)), tiling.windows(images.sizes[index])
        for window in windows[numbers[firsts == first]].tolist():
            stem = f'{index}-{images.path(index).stem[:50]}-{window[0]}-{window[1]}'
            paths.append(bytes(folder.save(picture.crop(window), stem)))
        del picture  # before the next is decoded
    tiles = replace(plan, paths=np.array(paths), scratch=(folder,))
    return ImageSet.join([images.subset(np.flatnonzero(~is_large)), tiles])


def _plan(images: ImageSet, index: int, tiling: Tiling) -> ImageSet:
    """All of one image's tiles, which have no files yet."""
    windows, own = tiling.windows(images.sizes[index]), images.boxes_of(index)
    whole, columns = images.boxes[own], []
    for number, window in enumerate(windows):
        size = window[2:] - window[:2]
        boxes = (whole - np.tile(window[:2], 2)).clip(0, np.tile(size, 2))
        sides = boxes[:, 2:] - boxes[:, :2]
        (inside,) = (sides > 0).all(1).nonzero()
        little = sides[inside].prod(1) < WHOLE * (whole[inside, 2:] - whole[inside, :2]).prod(1)
        columns.append(
            (
                np.full(len(inside), number),
                boxes[inside],
                images.labels[own][inside],
                images.ignored[own][inside] | little,
            )
        )
    owners, boxes, labels, ignored = map(np.concatenate, zip(*columns, strict=True))
    per_image = np.zeros(len(windows), 'S1'), windows[:, 2:] - windows[:, :2], np.arange(len(windows))
    return ImageSet(images.format, images.classes, *per_image, owners, boxes.astype(np.float32), labels, ignored)


def _choose(tiles: ImageSet, most: int) -> np.ndarray:
    """The indices of up to this many, evenly spaced. Of a labelled set, few are without an object."""
    holders = np.unique(tiles.images[~tiles.ignored])
    if not len(holders):
        return np.array(tiles.spread(min(most, _MOST_UNLABELLED)))
    empty = np.setdiff1d(np.arange(len(tiles)), holders)
    holders = _spaced(holders, math.ceil(most * (1 - MOST_EMPTY)))
    return np.union1d(holders, _spaced(empty, int(len(holders) * MOST_EMPTY / (1 - MOST_EMPTY))))


def _spaced(indices: np.ndarray, count: int) -> np.ndarray:
    return indices[np.linspace(0, len(indices) - 1, min(count, len(indices))).astype(int)]
