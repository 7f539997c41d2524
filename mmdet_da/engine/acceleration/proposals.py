"""Proposals without comparing the boxes that cannot be among them. On a CPU, NMS takes time by the square."""

from typing import Any

from mmengine.structures import InstanceData

from ...upstream.private import SelectingRPNHead


class BestFirstRPNHead(SelectingRPNHead):
    """The same proposals as mmdet's: only a better box can suppress one, so NMS may stop once it has kept enough."""

    def select(self, results: InstanceData, cfg: Any, **options: Any) -> InstanceData:
        order, count = results.scores.argsort(descending=True, stable=True), 2 * cfg.max_per_img
        while cfg.nms.get('type', 'nms') == 'nms' and 0 < count < 0.7 * len(order):
            kept = super().select(results[order[:count]], cfg, **options)
            if len(kept) == cfg.max_per_img:
                return kept
            count *= 2
        return super().select(results, cfg, **options)
