"""A score of a detector on the target that takes no target labels."""

from collections.abc import Sequence

import numpy as np
from mmdet.evaluation import bbox_overlaps

from ..structures import Detections


def stability(pairs: Sequence[tuple[Detections, Detections]], objects_per_image: Sequence[float | None]) -> float:
    """From 0 to 100: how surely the detector finds the same objects in two views of each image.

    Per class, each detection's score is multiplied by that of its match in the other view. The sum is divided by the
    summed scores of a view, or by the objects that as many source images have if that is more. So finding little scores
    as badly as finding it by chance. Classes are averaged.

    Args:
        objects_per_image: In the source, by class; None where that is not known.
    """
    per_class = []
    for label, usual in enumerate(objects_per_image):
        agreed = claimed = 0.0
        for views in pairs:
            first, second = (view.of_class(label) for view in views)
            claimed += (first.scores.sum() + second.scores.sum()) / 2
            overlaps = bbox_overlaps(first.boxes, second.boxes)
            agreed += first.scores @ ((overlaps > 0.5) * second.scores).max(1, initial=0)
        if usual or (usual is None and claimed):
            per_class.append(agreed / max(claimed, (usual or 0) * len(pairs)))
    return min(100 * float(np.mean(per_class or 0)), 100)
