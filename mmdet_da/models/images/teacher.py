"""Self-training. Shapes: R regions of interest, K classes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import torch
from mmdet.models.losses import CrossEntropyLoss
from mmdet.models.roi_heads import StandardRoIHead
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torchvision.ops import nms

from ...errors import InputError
from ..adapter import Adapter, Batch, Batches, Losses, Step
from ..recording import recording
from .moving_average import MovingAverage
from .strong_view import before_zoom
from .thresholds import ClassThresholds

_SAME_OBJECT = 0.6


@MODELS.register_module()
class MeanTeacher(MovingAverage):
    """The moving average labels the target's images as they are, and the student learns those labels on its own view.

    Any detector trains on the pseudo-boxes with its own losses. A two-stage detector with one softmax box head is also
    distilled: each region is taught the teacher's class probabilities there, without the background's if the region
    matches a pseudo-box. So an unsure object is not taught as background, nor an unsure class as certain.

    While the teacher has collapsed, the student does not learn from it.

    Args:
        thresholds: The bounds of each class's score threshold. Equal bounds fix it.
        distil: False for pseudo-boxes alone.
        burn_in: The share of the run before the teacher teaches, unless ``train_cfg.burn_in`` is given.
    """

    order = -2
    needs_target = True
    role = 'teacher'

    def __init__(
        self,
        *,
        thresholds: tuple[float, float] = (0.15, 0.8),
        distil: bool = True,
        burn_in: float = 0.75,
        **average: Any,
    ) -> None:
        super().__init__(**average)
        if not 0 <= thresholds[0] <= thresholds[1] <= 1:
            raise InputError(f"The teacher's thresholds are a lower and an upper score from 0 to 1, not {thresholds}.")
        self.bounds, self.distil, self.burn_in = thresholds, distil, burn_in

    def link(self, adapters: Mapping[str, Adapter], detector: Any) -> None:
        heads = [module for module in detector.modules() if hasattr(module, 'num_classes')]
        self.thresholds = ClassThresholds(max(head.num_classes for head in heads), *self.bounds)
        roi_head: Any = getattr(detector, 'roi_head', None)
        loss = roi_head.bbox_head.loss_cls if type(roi_head) is StandardRoIHead else None
        self.distil = self.distil and isinstance(loss, CrossEntropyLoss) and not loss.use_sigmoid

    def start(self, pairs: Iterable[Batches]) -> None:
        """A run that starts from another's checkpoint may have another target."""
        for tally in self.thresholds.buffers():
            tally.zero_()

    def follow(self, student: nn.Module, done: int, steps: int, burn_in: int) -> None:
        if done > burn_in:
            self.thresholds.update(self.rate(steps))
        super().follow(student, done, steps, burn_in)

    @torch.no_grad()
    def prepare(self, batches: Batches, step: Step) -> Batches:
        if (weak := batches.get('target')) is None:
            return batches
        detector, looking = self.model.detector, self.model.inference(weak.images, weak.samples)
        with looking.attached(), recording(dict(trunk=getattr(detector, 'neck', None) or detector.backbone)) as calls:
            blank = [type(sample)(metainfo=sample.metainfo) for sample in weak.samples]
            detections = [sample.pred_instances for sample in detector.predict(looking.images, blank, rescale=False)]
        # A second guess at an object's class would, under a low threshold, teach a class that the target lacks.
        detections = [found[nms(found.bboxes.float(), found.scores.float(), _SAME_OBJECT)] for found in detections]
        step.notes[self] = looking, calls['trunk'].output
        self.thresholds.observe(detections, [sample.gt_instances for sample in batches['source'].samples])

        thresholds, samples = self.thresholds(), []
        for sample, found in zip(weak.samples, detections, strict=True):
            sure = (found.scores >= thresholds[found.labels]) & (found.bboxes[:, 2:] > found.bboxes[:, :2] + 1).all(1)
            objects = InstanceData(bboxes=found.bboxes[sure].float(), labels=found.labels[sure])
            samples.append(type(sample)(metainfo=sample.metainfo, gt_instances=objects))
        return {**batches, 'target': replace(weak, samples=samples)}

    def teach(self, student: Any, strong: Batch, step: Step) -> Losses:
        """The student's losses on the target, and each class's pseudo-boxes per image and threshold."""
        head: Any = student.roi_head if self.distil else None
        watched = dict(pooling=head.bbox_roi_extractor, loss=head.bbox_head.loss_cls) if head else {}
        with recording(watched) as calls:
            losses = student.loss(strong.images, strong.samples)
        if 'loss' in calls:
            logits, labels = calls['loss'].inputs[:2]
            taught = self._logits(before_zoom(calls['pooling'].inputs[1], strong.samples), step)
            is_background = torch.arange(taught.shape[1], device=labels.device) == taught.shape[1] - 1
            matched = ~is_background[labels]
            wanted = taught.masked_fill(matched[:, None] & is_background, -torch.inf).softmax(1)
            losses['loss_cls'] = cross_entropy(logits, wanted) * head.bbox_head.loss_cls.loss_weight

        collapsed = self.thresholds.collapsed()
        terms = {name: _total(value) * ~collapsed for name, value in losses.items() if 'loss' in name}
        figures = dict(boxes=self.thresholds.kept(), threshold=self.thresholds())
        for figure, values in figures.items():
            terms.update({f'{figure}/{label}': value for label, value in enumerate(values)})
        return {**terms, 'collapsed': collapsed.float()}

    @torch.no_grad()
    def _logits(self, rois: Tensor, step: Step) -> Tensor:
        """(R, K + 1): the teacher's logits on the student's regions."""
        looking, levels = step.notes[self]
        with looking.attached():
            scored = self.model.detector.roi_head._bbox_forward(levels, rois)
        return scored['cls_score'].float()


def _total(loss: Tensor | list[Tensor]) -> Tensor:
    """Some heads give a loss per level."""
    return loss.mean() if isinstance(loss, Tensor) else torch.stack([part.mean() for part in loss]).sum()
