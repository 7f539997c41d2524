"""Predicting a large image tile by tile, and merging across the seams. Boxes and windows are x1, y1, x2, y2."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image
from tqdm import tqdm

from ..datasets.tiles import OVERLAP, Tiling
from ..structures import Detections

Detect = Callable[[Iterable[Image.Image]], Iterable[Detections]]

_OVERVIEW_PIXELS = 16_000_000  # a larger image is reduced ahead of the pipeline, which copies it several times
_SURE, _LARGE = 0.9, 0.05  # a score, and a share of the long side
_CLOSER, _DETAILED = 3, 1.3  # an enlarged image stays under this `detail`
_AT_EDGE = 0.015  # of a tile's side
_SAME = 0.5  # the overlap of two boxes of one object, within what both of their windows show


class Seen(NamedTuple):
    """One window's detections, in pixels of the whole image."""

    window: np.ndarray
    found: Detections
    cut: np.ndarray
    """Whether each reaches an edge of the window beyond which the image goes on."""


def detect_in_tiles(picture: Image.Image, tiling: Tiling, detect: Detect) -> Detections:
    """A detector that was not trained for tiles takes them only if the whole image is not what it is used to.

    It would make up objects in the close-ups of a usual scene that merely has more pixels.
    """
    if not tiling.always:
        factor = math.ceil((picture.width * picture.height / _OVERVIEW_PIXELS) ** 0.5)
        overview = picture.reduce(factor) if factor > 1 else picture
        (found,) = detect([overview])
        if _shows_large_objects(found, max(overview.size)) or detail(overview, tiling.side) < _DETAILED:
            boxes = np.minimum(found.boxes * factor, np.tile(picture.size, 2), dtype=np.float32)
            return Detections(boxes, found.scores, found.labels)
    windows = tiling.windows(picture.size)
    in_tiles = detect(picture.crop(window) for window in windows.tolist())
    bar = tqdm(in_tiles, total=len(windows), unit='tile', disable=None, leave=False, delay=2)
    return merge([place(own, window, picture.size, tiling.side) for own, window in zip(bar, windows, strict=True)])


def _shows_large_objects(found: Detections, long_side: int) -> bool:
    boxes = found.above(_SURE).boxes
    return bool((_area(boxes) > (_LARGE * long_side) ** 2).any())


def detail(picture: Image.Image, side: int) -> float:
    """How many times the total variation grows from a long side of ``side`` to a closer look: 1 if nothing is added."""
    variations = []
    for long_side in (side, _CLOSER * side):
        size = [max(round(own * long_side / max(picture.size)), 2) for own in picture.size]
        grey = np.asarray(picture.resize(size, Image.Resampling.BOX).convert('L'), np.int16)
        variations.append(long_side * sum(abs(np.diff(grey, axis=axis)).mean() for axis in (0, 1)))
    return variations[1] / variations[0] if variations[0] else 1.0


def place(found: Detections, window: np.ndarray, size: tuple[int, int], side: int) -> Seen:
    """Moves a tile's detections into the image, without the scraps at its edges that a neighbour shows more of."""
    boxes = (found.boxes + np.tile(window[:2], 2)).astype(np.float32)
    at_edge = (abs(boxes - window) < _AT_EDGE * side) & (window != (0, 0, *size))
    narrow = np.tile(boxes[:, 2:] - boxes[:, :2] < (OVERLAP - 2 * _AT_EDGE) * side, 2)
    kept = ~(at_edge & narrow).any(1)
    return Seen(window, Detections(boxes, found.scores, found.labels)[kept], at_edge.any(1)[kept])


def merge(seen: list[Seen]) -> Detections:
    """One detection per object, with its best score: a box that shows it whole, or else the one around its pieces."""
    boxes, scores, labels = (
        np.concatenate([getattr(own.found, key) for own in seen]) for key in ('boxes', 'scores', 'labels')
    )
    cut, twins = np.concatenate([own.cut for own in seen]), _twins(seen)
    taken, kept = np.zeros(len(boxes), bool), []
    for index in np.argsort(-scores, kind='stable').tolist():
        if taken[index]:
            continue
        group = [index, *sorted((own for own in twins[index] if not taken[own]), key=lambda own: -scores[own])]
        if whole := [own for own in group if not cut[own] and scores[own] > scores[index] / 2]:
            boxes[index] = boxes[whole[0]]
        else:
            for piece in group:  # which grows meanwhile, to the far end of the object
                group += [own for own in twins[piece] if cut[piece] and not taken[own] and own not in group]
            pieces = boxes[[own for own in group if scores[own] >= scores[index] / 2]]
            boxes[index] = *pieces[:, :2].min(0), *pieces[:, 2:].max(0)
        taken[group] = True
        kept.append(index)
    return Detections(boxes, scores, labels)[np.array(kept, int)]


def _twins(seen: list[Seen]) -> dict[int, list[int]]:
    """For each detection, counted through all windows, those of the same object in other windows."""
    windows, firsts = np.stack([own.window for own in seen]), np.cumsum([0, *(len(own.found) for own in seen)])
    twins = defaultdict(list)
    for number, own in enumerate(seen):
        common = _common(own.window, windows[:number])
        for other in np.flatnonzero(_area(common)).tolist():
            first, second = (_common(each.found.boxes, common[other]) for each in (own, seen[other]))
            both = _area(_common(first[:, None], second))
            same = both > _SAME * (_area(first)[:, None] + _area(second) - both)
            same &= own.found.labels[:, None] == seen[other].found.labels
            for one, twin in (np.argwhere(same) + firsts[[number, other]]).tolist():
                twins[one].append(twin)
                twins[twin].append(one)
    return twins


def _common(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.concatenate([np.maximum(first, second)[..., :2], np.minimum(first, second)[..., 2:]], -1)


def _area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(-1)
