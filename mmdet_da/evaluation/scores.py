"""All that ``evaluate`` says of one set."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .average_precision import SIZES, coco_precision
from .scenes import Scene, match


class Scores:
    """COCO's scores of these scenes, and the hits and misses of the detections that score ``threshold`` or more."""

    def __init__(self, scenes: Sequence[Scene], classes: Sequence[str], threshold: float) -> None:
        self.scenes, self.classes, self.threshold = scenes, list(classes), threshold
        self.precision = coco_precision(scenes, len(classes))
        self.matches = [match(scene, threshold) for scene in scenes]

    @cached_property
    def figures(self) -> dict[str, Any]:
        """APs run from 0 to 100, precision and recall from 0 to 1. What has nothing to count is None."""
        hits, false, missed = np.sum([own[:3] for own in self.matches], axis=0).tolist()
        pairs = zip(self.scenes, self.matches, strict=True)
        in_empty = [own.false for scene, own in pairs if not len(scene.objects) + len(scene.ignored)]
        ap, labels = self.precision.ap, list(enumerate(self.classes))
        return dict(
            images=len(self.scenes),
            ap50=ap(0.5),
            ap75=ap(0.75),
            ap=ap(),
            per_size={size: ap(size=size) for size in SIZES},
            per_class={name: ap(0.5, label) for label, name in labels},
            per_class_ap={name: ap(label=label) for label, name in labels},
            threshold=self.threshold,
            precision=hits / max(hits + false, 1),
            recall=hits / (hits + missed) if hits + missed else None,
            false_per_empty_image=float(np.mean(in_empty)) if in_empty else None,
        )

    def confusion(self) -> np.ndarray:
        """Counts by true class (rows) and predicted class. The last row is false boxes, and the last column misses."""
        counts = np.zeros((len(self.classes) + 1,) * 2, int)
        np.add.at(counts, tuple(np.array([p for own in self.matches for p in own.pairs], int).reshape(-1, 2).T), 1)
        return counts

    def worst(self, count: int) -> list[int]:
        """The indices of the images that have the most false boxes and misses."""
        errors = np.array([own.false + own.missed for own in self.matches])
        return [index for index in np.argsort(-errors, kind='stable')[:count].tolist() if errors[index]]
