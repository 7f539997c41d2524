"""What a detector learns from a labeller. Shapes: R regions of interest, K classes."""

from typing import Any

import torch
from mmdet.models.losses import CrossEntropyLoss
from mmdet.models.roi_heads import StandardRoIHead
from torch import Tensor
from torch.nn.functional import cross_entropy

from ..adapter import Losses
from ..geometry import from_views
from ..recording import recording
from ..step import Batch, Step
from .labeller import Labeller


def has_softmax_head(detector: Any) -> bool:
    """Whether it is a two-stage detector with one softmax box head, which can be distilled."""
    head: Any = getattr(detector, 'roi_head', None)
    loss = head.bbox_head.loss_cls if type(head) is StandardRoIHead else None
    return isinstance(loss, CrossEntropyLoss) and not loss.use_sigmoid


def student_loss(student: Any, batch: Batch, labeller: Labeller, step: Step) -> Losses:
    """The detector's own losses on a pseudo-labelled batch.

    Where the labeller has logits, each region is taught its class probabilities there, without the background's if the
    region matches a pseudo-box. So an unsure object is not taught as background, nor an unsure class as certain.
    """
    watched = {}
    if has_softmax_head(student):
        watched = dict(pooling=student.roi_head.bbox_roi_extractor, loss=student.roi_head.bbox_head.loss_cls)
    with recording(watched) as calls:
        losses = student.loss(batch.images, batch.samples)
    if 'loss' in calls:
        teacher_logits = labeller.logits(from_views(calls['pooling'].inputs[1], batch.samples), batch.stream.name, step)
        if teacher_logits is not None:
            logits, labels = calls['loss'].inputs[:2]
            losses['loss_cls'] = _distillation(logits, labels, teacher_logits) * watched['loss'].loss_weight
    trust = labeller.trust()
    return {name: total(value) * trust for name, value in losses.items() if 'loss' in name}


def total(loss: Tensor | list[Tensor]) -> Tensor:
    """Sums a loss as mmengine does: some heads give one per level."""
    return loss.mean() if isinstance(loss, Tensor) else torch.stack([part.mean() for part in loss]).sum()


def _distillation(logits: Tensor, labels: Tensor, teacher_logits: Tensor) -> Tensor:
    """Both kinds of logits are (R, K + 1), with the background last."""
    is_background = torch.arange(logits.shape[1], device=labels.device) == logits.shape[1] - 1
    matched = ~is_background[labels]
    return cross_entropy(logits, teacher_logits.masked_fill(matched[:, None] & is_background, -torch.inf).softmax(1))
