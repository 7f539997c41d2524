"""mmdet's CocoMetric takes label n for the n-th category of the file, whatever the detector's order of classes is."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmdet.evaluation import CocoMetric


def match_categories(metric: Any, classes: Sequence[str], ids: Mapping[str, int | str]) -> None:
    """Has such a metric report each class under its id in ``ids``, or else under that of its name in the file."""
    if not isinstance(metric, CocoMetric) or metric._coco_api is None:
        return
    listed = metric._coco_api.cats
    named = {category['name']: own for own, category in listed.items()}
    own_ids = [ids[name] if ids.get(name) in listed else named.get(name) for name in classes]
    metric.cat_ids = sorted({own for own in own_ids if own is not None})
    indices = np.array([-1 if own is None else metric.cat_ids.index(own) for own in own_ids])

    def compute_metrics(results: list[tuple[Any, dict[str, Any]]]) -> dict[str, float]:
        for _, found in results:
            labels = indices[found['labels']]
            found.update(labels=labels[labels >= 0], **{key: found[key][labels >= 0] for key in ('bboxes', 'scores')})
        return type(metric).compute_metrics(metric, results)

    metric.compute_metrics = compute_metrics
