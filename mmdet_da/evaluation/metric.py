"""AP50 as an mmengine metric."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric

from ..errors import unknown, warn
from ..structures import Detections
from .average_precision import RULES
from .scenes import Scene


@METRICS.register_module()
class AP50Metric(BaseMetric):
    """``<rule>/ap50``, the mean over the classes that have objects, and ``<rule>/ap50/<class>``. All are 0 to 100.

    Where a run has two models, the one that is scored comes first, as in ``teacher/coco/ap50``.

    The pipeline must load annotations after resizing, as mmdet's test pipelines do.

    Args:
        rule: ``voc07`` (11 points, which both papers use) or ``coco`` (101 points).
    """

    def __init__(self, rule: str = 'voc07') -> None:
        if rule not in RULES:
            raise unknown('AP rule', rule, RULES)
        # 'gpu' gathers through the process group, on any device; 'cpu' would need a folder shared between nodes.
        super().__init__(collect_device='gpu', prefix=rule)
        self.rule = rule

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            self.prefix = '/'.join(filter(None, (sample.get('predicted_by'), self.rule)))
            parts = (sample.get(key) or {} for key in ('pred_instances', 'gt_instances', 'ignored_instances'))
            self.results.append(Scene(*map(Detections.of, parts)))

    def compute_metrics(self, results: list[Scene]) -> dict[str, float]:
        classes = self.dataset_meta['classes']
        scores = dict(zip(classes, RULES[self.rule](results, len(classes)), strict=True))
        known = {f'ap50/{name}': score for name, score in scores.items() if score is not None}
        if not known:
            warn('AP cannot be computed: these images have no labels.')
            return {}
        return {'ap50': fmean(known.values()), **known}
