"""Keeps crowds and other ignored regions from being taught as background, on any detector."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from mmdet.models.task_modules import AssignResult, ATSSAssigner, MaxIoUAssigner
from mmdet.structures.bbox import bbox_overlaps, get_box_tensor
from mmengine.structures import InstanceData
from torch import nn

from .step import Batch

_INSIDE = 0.5  # the share of an anchor or proposal that must lie in a region, as in COCO's score


def spare_ignored_regions(detector: nn.Module) -> bool:
    """Has the detector's assigners leave negatives inside such regions out. Returns whether all of them can.

    mmdet's own ``ignore_iof_thr`` also takes the anchors of true objects in a crowd, and none in an image without any.
    """
    parts = [part for module in detector.modules() for name, part in vars(module).items() if name.endswith('assigner')]
    assigners = {id(own): own for part in parts for own in (part if isinstance(part, list) else [part]) if own}
    able = [assigner for assigner in assigners.values() if isinstance(assigner, MaxIoUAssigner | ATSSAssigner)]
    for assigner in able:
        assigner.assign = partial(_assign, assigner.assign)
    return 0 < len(able) == len(assigners)


def _assign(assign: Callable[..., AssignResult], *args: Any, **kwargs: Any) -> AssignResult:
    result = assign(*args, **kwargs)
    candidates, _, *regions = (own for own in (*args, *kwargs.values()) if isinstance(own, InstanceData))
    if regions and len(regions[0]) and len(candidates):
        shares = bbox_overlaps(get_box_tensor(candidates.priors)[:, :4], get_box_tensor(regions[0].bboxes), 'iof')
        result.gt_inds = result.gt_inds.masked_fill((shares.amax(1) > _INSIDE) & (result.gt_inds == 0), -1)
    return result


def blanked(batch: Batch) -> Batch:
    """The batch with its ignored regions in the mean colour, but for the objects in them: for the other detectors."""
    if not any(len(sample.get('ignored_instances', ())) for sample in batch.samples):
        return batch
    hidden = torch.zeros_like(batch.images[:, :1], dtype=torch.bool)
    for mask, sample in zip(hidden, batch.samples, strict=True):
        for objects, hide in ((sample.get('ignored_instances'), True), (sample.gt_instances, False)):
            for x1, y1, x2, y2 in objects.bboxes.round().int().tolist() if objects else ():
                mask[:, y1:y2, x1:x2] = hide
    return Batch(batch.images.masked_fill(hidden, 0), batch.samples)
