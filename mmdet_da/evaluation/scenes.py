"""One image's detections beside its labels, and which of them are right."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from mmdet.evaluation import bbox_overlaps

from ..datasets.image_set import ANY_CLASS
from ..structures import Detections

_OVERLAP = 0.5


@dataclass(frozen=True)
class Scene:
    found: Detections
    objects: Detections
    ignored: Detections
    """Crowds and difficult objects of a class, and regions of ``ANY_CLASS``."""

    @cached_property
    def scored(self) -> Detections:
        """The detections, but for those on no object in a region of any class. No AP rule knows such regions."""
        regions = self.ignored.of_class(ANY_CLASS)
        if not len(regions):
            return self.found
        inside = (bbox_overlaps(self.found.boxes, regions.boxes, 'iof') >= _OVERLAP).any(1)
        return self.found[~inside | (_overlaps(self.found, self.objects) >= _OVERLAP).any(1)]


class Matches(NamedTuple):
    """A scene's outcome at one score threshold."""

    hits: int
    false: int
    missed: int
    pairs: list[tuple[int, int]]
    """The true and the predicted label of each hit, confusion, miss and false box. -1 stands for nothing."""


def match(scene: Scene, threshold: float) -> Matches:
    """Each detection in turn takes the free object of its class that it overlaps most, as in COCO's AP50.

    A false box that then lies on a missed object of another class is paired with it as a confusion.
    """
    found, objects = scene.scored.above(threshold), scene.objects
    partners = _claim(_overlaps(found, objects))
    hit = partners >= 0
    in_crowd = (_overlaps(found, scene.ignored, 'iof') >= _OVERLAP).any(1)
    false, missed = found[~hit & ~in_crowd], objects[~np.isin(np.arange(len(objects)), partners)]
    confused = _claim(bbox_overlaps(false.boxes, missed.boxes))
    pairs = [(label, label) for label in found.labels[hit].tolist()]
    pairs += zip(np.append(missed.labels, -1)[confused].tolist(), false.labels.tolist(), strict=True)
    pairs += [(label, -1) for label in np.delete(missed.labels, confused[confused >= 0]).tolist()]
    return Matches(int(hit.sum()), len(false), len(missed), pairs)


def _overlaps(found: Detections, others: Detections, mode: str = 'iou') -> np.ndarray:
    """(found, others), and 0 between boxes of different classes."""
    return bbox_overlaps(found.boxes, others.boxes, mode) * (found.labels[:, None] == others.labels)


def _claim(overlaps: np.ndarray) -> np.ndarray:
    """Returns the column that each row takes, the first row first, or -1."""
    partners = np.full(len(overlaps), -1)
    for row in np.flatnonzero((overlaps >= _OVERLAP).any(1)):
        if overlaps[row, best := overlaps[row].argmax()] >= _OVERLAP:
            partners[row], overlaps[:, best] = best, 0
    return partners
