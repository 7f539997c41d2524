"""Average precision, from 0 to 100: COCO's by faster-coco-eval, and VOC 2007's by mmdet.

Neither caps an image's detections. Boxes are continuous, so the "+1" of VOC's inclusive pixels is already in them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster
from mmdet.evaluation.functional.mean_ap import average_precision, tpfp_default

from ..structures import Detections
from .scenes import Scene

SIZES = ('small', 'medium', 'large')
"""Of a box's area: under 32², under 96², and the rest."""


@dataclass(frozen=True)
class Precision:
    """COCO's interpolated precision: (10 overlaps, 101 recalls, classes, all and each size); -1 without objects."""

    values: np.ndarray

    def ap(self, overlap: float | None = None, label: int | None = None, size: str | None = None) -> float | None:
        """Averages over the overlaps from 0.5 to 0.95, the classes and the sizes, but for those given."""
        values = self.values[..., 0 if size is None else 1 + SIZES.index(size)]
        values = values if overlap is None else values[round((overlap - 0.5) / 0.05)]
        values = values if label is None else values[..., label]
        return 100 * float(values[values >= 0].mean()) if (values >= 0).any() else None

    def curve(self, label: int) -> np.ndarray:
        """A class's precision at an overlap of 0.5, for recalls from 0 to 1."""
        return self.values[0, :, label, 0]


def coco_precision(scenes: Sequence[Scene], classes: int, only_ap50: bool = False) -> Precision:
    objects: list[dict[str, Any]] = []
    found: list[dict[str, Any]] = []
    for image, scene in enumerate(scenes):
        objects += _annotations(scene.objects, image, len(objects), iscrowd=0)
        objects += _annotations(scene.ignored[scene.ignored.labels >= 0], image, len(objects), iscrowd=1)
        found += _annotations(scene.scored, image, len(found), iscrowd=0)
    listed = dict(images=[dict(id=n) for n in range(len(scenes))], categories=[dict(id=n) for n in range(classes)])
    evaluation = COCOeval_faster(*(COCO(dict(listed, annotations=own)) for own in (objects, found)), 'bbox')
    evaluation.params.maxDets = [max([1, *(len(scene.found) for scene in scenes)])]
    if only_ap50:
        evaluation.params.iouThrs, evaluation.params.areaRng = np.array([0.5]), evaluation.params.areaRng[:1]
    evaluation.evaluate()
    evaluation.accumulate()
    return Precision(evaluation.eval['precision'][..., 0])


def coco_boxes(detections: Detections) -> list[list[float]]:
    """As x, y, width and height."""
    boxes = detections.boxes.astype(np.float64)
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist()


def _annotations(detections: Detections, image: int, before: int, iscrowd: int) -> list[dict[str, Any]]:
    rows = zip(coco_boxes(detections), detections.scores.tolist(), detections.labels.tolist(), strict=True)
    return [
        dict(id=n, image_id=image, category_id=label, bbox=box, area=box[2] * box[3], score=score, iscrowd=iscrowd)
        for n, (box, score, label) in enumerate(rows, start=before + 1)
    ]


def _coco_ap50(scenes: Sequence[Scene], classes: int) -> list[float | None]:
    precision = coco_precision(scenes, classes, only_ap50=True)
    return [precision.ap(0.5, label) for label in range(classes)]


def _voc07_ap50(scenes: Sequence[Scene], classes: int) -> list[float | None]:
    return [_voc07_of_class(scenes, label) for label in range(classes)]


def _voc07_of_class(scenes: Sequence[Scene], label: int) -> float | None:
    """``eval_map``'s steps, without its pool of processes."""
    scores, outcomes, total = [], [], 0
    for scene in scenes:
        found, objects, ignored = (own.of_class(label) for own in (scene.scored, scene.objects, scene.ignored))
        outcomes.append(np.vstack(tpfp_default(np.c_[found.boxes, found.scores], objects.boxes, ignored.boxes)))
        scores.append(found.scores)
        total += len(objects)
    if not total:
        return None
    hits, misses = np.hstack(outcomes)[:, np.argsort(-np.concatenate(scores), kind='stable')].cumsum(1, np.float64)
    return 100 * float(average_precision(hits / total, hits / np.maximum(hits + misses, 1), '11points'))


RULES: dict[str, Callable[[Sequence[Scene], int], list[float | None]]] = dict(voc07=_voc07_ap50, coco=_coco_ap50)
"""Each takes the scenes and the count of classes, and returns each class's AP50, or None if it has no objects."""
