"""Decouple and Reconstruct's local content alignment."""

from collections.abc import Mapping
from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox2roi
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss
from torchvision.ops import roi_align

from ...errors import InputError, unknown
from ..adapter import Adapter, Losses
from ..features import FeatureMap, widen
from ..layers import DAdaIN, restyle
from ..step import Step


@MODELS.register_module()
class LocalContentAlignment(Adapter):
    """Eq. 6 and 7: inside each true box, the mixed feature put back in the source's style should equal the source's.

    A box's loss is the mean over its channels and positions. Boxes are summed, and images averaged. The tap must lie
    above DAdaIN's, where Eq. 6 would merely undo Eq. 1.

    Args:
        variant: One of the appendix's. ``A`` compares inside the sampled proposals, ``B`` after RoIAlign, and ``C``
            with the style taken out of both features.
    """

    def __init__(self, *, variant: str | None = None, **adapter: Any) -> None:
        super().__init__(**adapter)
        if variant not in (None, 'A', 'B', 'C'):
            raise unknown('variant', str(variant), 'ABC')
        self.variant = variant
        self.reads_rois = variant == 'A'

    def link(self, adapters: Mapping[str, Adapter], detector: nn.Module) -> None:
        if not any(isinstance(adapter, DAdaIN) for adapter in adapters.values()):
            raise InputError('LocalContentAlignment compares with the features that DAdaIN makes: add a DAdaIN.')

    def loss(self, step: Step) -> Losses:
        if 'mixed' not in step.maps[self]:
            raise InputError(f"LocalContentAlignment's tap, {self.tap!r}, must lie above DAdaIN's.")
        if self.variant == 'A':
            rois = step.rois['mixed'].rois
        else:
            rois = bbox2roi([sample.gt_instances.bboxes for sample in step.samples['source']])
        return {'loss': self.cycle_loss(step.maps[self]['mixed'], step.maps[self]['source'], rois)}

    def cycle_loss(self, mixed: FeatureMap, source: FeatureMap, rois: Tensor) -> Tensor:
        """``rois`` is (R, 5): the image's index in the batch, then corners in input pixels."""
        if self.variant == 'C':
            pair = mixed.standardised(), source.standardised()
        else:
            pair = restyle(mixed, source).values, widen(source.values)
        with torch.autocast(rois.device.type, enabled=False):
            if self.variant == 'B':
                masked = (source.with_values(values).masked() for values in pair)
                first, second = (
                    roi_align(values, rois.to(values.dtype), 7, 1 / source.stride, aligned=True) for values in masked
                )
                per_box = smooth_l1_loss(first, second, reduction='none').mean((1, 2, 3))
            else:
                per_box = _box_means(source.with_values(smooth_l1_loss(*pair, reduction='none').mean(1, True)), rois)
        return per_box.sum() / len(source.values)


def _box_means(errors: FeatureMap, rois: Tensor) -> Tensor:
    """The mean of a one-channel map over the valid positions that each box touches: (R,)."""
    images = rois[:, 0].long()
    x1, y1, x2, y2 = (rois[:, 1:, None, None] / errors.stride).unbind(1)
    rows, columns = (torch.arange(size, device=rois.device) for size in errors.values.shape[2:])
    inside = (rows[:, None] + 1 > y1) & (rows[:, None] < y2) & (columns + 1 > x1) & (columns < x2)  # (R, H, W)
    inside &= errors.valid[images, 0]
    return (errors.masked()[:, 0].index_select(0, images) * inside).sum((1, 2)) / inside.sum((1, 2)).clamp(min=1)
