"""What data sets, models, scores and pictures all speak of. Boxes are x1, y1, x2, y2 in pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

Domain = Literal['source', 'target', 'mixed']
"""``mixed`` is source content in the target's style, as DAdaIN makes it. No stream has that domain."""


class Stream(NamedTuple):
    """A named set of images that has a share of each batch."""

    name: str
    domain: Domain
    labelled: bool
    """Whether its own labels are trained on. If not, they are dropped, and a labeller may supply others."""


SOURCE, TARGET = Stream('source', 'source', True), Stream('target', 'target', False)


class Detection(NamedTuple):
    name: str
    label: int
    score: float
    box: Sequence[float]


@dataclass(frozen=True)
class Detections:
    """One image's N boxes as arrays, best first. True objects have a score of 1."""

    boxes: np.ndarray
    """(N, 4)"""
    scores: np.ndarray
    labels: np.ndarray

    @staticmethod
    def of(instances: Mapping[str, Any] | Any) -> 'Detections':
        """From mmdet's ``InstanceData``, or the dict that a metric gets in its place."""
        if 'bboxes' not in instances:
            return Detections(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64))
        boxes = getattr(instances['bboxes'], 'tensor', instances['bboxes']).float().cpu().numpy()
        scores = instances['scores'].float().cpu().numpy() if 'scores' in instances else np.ones(len(boxes), np.float32)
        return Detections(boxes, scores, instances['labels'].long().cpu().numpy())[np.argsort(-scores, kind='stable')]

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, kept: np.ndarray) -> 'Detections':
        return Detections(self.boxes[kept], self.scores[kept], self.labels[kept])

    def above(self, score: float) -> 'Detections':
        """Those that score this or more."""
        return self[self.scores >= score]

    def of_class(self, label: int) -> 'Detections':
        return self[self.labels == label]

    def named(self, classes: Sequence[str]) -> 'DetectionList':
        rows = zip(self.labels.tolist(), self.scores.tolist(), self.boxes.tolist(), strict=True)
        return DetectionList(Detection(classes[label], label, score, box) for label, score, box in rows)


class DetectionList(list[Detection]):
    def arrays(self) -> Detections:
        """The same as ``boxes``, ``scores`` and ``labels``."""
        boxes, scores = np.array([own.box for own in self], np.float32), [own.score for own in self]
        labels = np.array([own.label for own in self], np.int64)
        return Detections(boxes.reshape(-1, 4), np.array(scores, np.float32), labels)
