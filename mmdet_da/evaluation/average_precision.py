"""Average precision at an overlap of 0.5, as the VOC 2007 and the COCO tools compute it.

The rules differ in how a detection picks its object, what an ignored region forgives, and where precision is read.
Boxes are continuous, so the "+1" of VOC's inclusive pixel coordinates is already in them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from mmdet.evaluation import bbox_overlaps

HIT, MISS, NEITHER = 1, 0, -1


@dataclass(frozen=True)
class Scene:
    """One image's detections and objects."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    true_boxes: np.ndarray
    true_labels: np.ndarray
    ignored: np.ndarray


def _match_voc(boxes: np.ndarray, objects: np.ndarray, ignored: np.ndarray) -> np.ndarray:
    """A detection claims the object that it overlaps most. If a better one claimed it first, it is a miss."""
    overlaps = bbox_overlaps(boxes, objects)
    claimed = np.where(overlaps.max(1) >= 0.5, overlaps.argmax(1), -1)
    outcomes = np.full(len(boxes), MISS)
    outcomes[np.unique(claimed, return_index=True)[1]] = HIT
    outcomes[ignored[claimed]] = NEITHER
    return np.where(claimed < 0, MISS, outcomes)


def _match_coco(boxes: np.ndarray, objects: np.ndarray, ignored: np.ndarray) -> np.ndarray:
    """A detection claims the free object that it overlaps most. Failing that, lying half inside a crowd excuses it."""
    in_crowd = (bbox_overlaps(boxes, objects[ignored], mode='iof') >= 0.5).any(1)
    outcomes = np.where(in_crowd, NEITHER, MISS)
    overlaps = bbox_overlaps(boxes, objects[~ignored][::-1])  # of equals, pycocotools takes the last
    for detection in np.flatnonzero((overlaps >= 0.5).any(1)):
        best = overlaps[detection].argmax()
        if overlaps[detection, best] >= 0.5:
            outcomes[detection], overlaps[:, best] = HIT, 0
    return outcomes


@dataclass(frozen=True)
class Rule:
    match: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    recalls: np.ndarray
    """Where the precision curve is read."""
    most_detections: int | None
    """Per image and class."""


RULES = {
    'voc07': Rule(_match_voc, np.linspace(0, 1, 11), None),
    'coco': Rule(_match_coco, np.linspace(0, 1, 101), 100),
}


def ap50(scenes: Sequence[Scene], label: int, rule: str) -> float | None:
    """A class's AP from 0 to 100, or None if it has no objects."""
    protocol = RULES[rule]
    scores, outcomes, total = [], [], 0
    for scene in scenes:
        own, found = scene.true_labels == label, np.flatnonzero(scene.labels == label)
        found = found[np.argsort(-scene.scores[found], kind='stable')][: protocol.most_detections]
        total += int(np.count_nonzero(own & ~scene.ignored))
        scores.append(scene.scores[found])
        if own.any() and len(found):
            outcomes.append(protocol.match(scene.boxes[found], scene.true_boxes[own], scene.ignored[own]))
        else:
            outcomes.append(np.full(len(found), MISS))
    if not total:
        return None
    ranked = np.concatenate(outcomes)[np.argsort(-np.concatenate(scores), kind='stable')]
    hits = np.cumsum(ranked[ranked != NEITHER])
    precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    return 100 * float(best_from_here[np.searchsorted(hits / total, protocol.recalls)].mean())
