"""What two views of each target image say of a detector, with no target labels."""

from collections.abc import Sequence

import numpy as np
from mmdet.evaluation import bbox_overlaps

from ..structures import Detections

Pairs = Sequence[tuple[Detections, Detections]]
"""Each image's detections, and those of another view of it, put back where they lie in the image."""

USUAL_THRESHOLD = 0.3
"""For a run that has none of its own."""
_THRESHOLDS = np.arange(10, 95, 5) / 100


def stability(pairs: Pairs, objects_per_image: Sequence[float | None]) -> float:
    """From 0 to 100: how surely the detector finds the same objects in two views of each image.

    Per class, each detection's score is multiplied by that of its match in the other view. The sum is divided by the
    summed scores of a view, or by the objects that as many source images have if that is more. So finding little scores
    as badly as finding it by chance. Classes are averaged.

    Args:
        objects_per_image: In the source, by class; None where that is not known.
    """
    per_class = []
    for label, usual in enumerate(objects_per_image):
        agreed, claimed = _sums([(first.of_class(label), second.of_class(label)) for first, second in pairs])
        if usual or (usual is None and claimed):
            per_class.append(agreed / max(claimed, (usual or 0) * len(pairs)))
    return min(100 * float(np.mean(per_class or 0)), 100)


def sureness(pairs: Pairs) -> float:
    """Stability of all classes together, whatever the count of objects. One stray box is too little to be sure of."""
    agreed, claimed = _sums(pairs)
    return min(100 * agreed / max(claimed, 2), 100)


def choose_threshold(pairs: Pairs) -> float:
    """The score of the best F1, if each detection is right with the chance that its two scores' product gives."""
    scores = np.concatenate([first.scores for first, _ in pairs])
    chances = np.concatenate([chances_of(*views) for views in pairs])
    kept = scores >= _THRESHOLDS[:, None]
    if not (kept @ chances).any():
        return USUAL_THRESHOLD
    expected = kept @ chances / (kept.sum(1) + chances.sum())
    best = _THRESHOLDS[expected == expected.max()]
    return float(best[len(best) // 2])


def chances_of(first: Detections, second: Detections) -> np.ndarray:
    """Each of the first view's scores, times that of its match in the second."""
    same = (bbox_overlaps(first.boxes, second.boxes) > 0.5) & (first.labels[:, None] == second.labels)
    return first.scores * (same * second.scores).max(1, initial=0)


def _sums(pairs: Pairs) -> tuple[float, float]:
    """What the views agree on, and what they claim."""
    agreed = sum(chances_of(*views).sum() for views in pairs)
    return float(agreed), float(sum(view.scores.sum() / 2 for views in pairs for view in views))
