"""Self-training: the student's own EMA as its labeller."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import nms

from ...errors import InputError
from ...upstream.private import box_logits
from ..adapter import Adapter, Losses, Progress
from ..ema import MovingAverage
from ..recording import recording
from ..step import Batch, Batches, Step
from .labeller import Labeller
from .thresholds import ClassThresholds

_SAME_OBJECT = 0.6


@MODELS.register_module()
class MeanTeacher(Labeller, MovingAverage):
    """Labels the target's images as they are with the EMA. While it has collapsed, the student does not learn from it.

    Args:
        thresholds: The bounds of each class's score threshold. Equal bounds fix it.
        distil: False for pseudo-boxes alone, without the teacher's logits.
    """

    role = 'teacher'
    source_statistics = ('thresholds.labelled',)

    def __init__(
        self,
        *,
        thresholds: tuple[float, float] = (0.15, 0.8),
        distil: bool = True,
        burn_in: float = 0.75,
        **parts: Any,
    ) -> None:
        super().__init__(burn_in=burn_in, **parts)
        if not 0 <= thresholds[0] <= thresholds[1] <= 1:
            raise InputError(f"The teacher's thresholds are a lower and an upper score from 0 to 1, not {thresholds}.")
        self.bounds, self.distil = thresholds, distil

    def link(self, adapters: Mapping[str, Adapter], detector: Any) -> None:
        heads = [module for module in detector.modules() if hasattr(module, 'num_classes')]
        self.thresholds = ClassThresholds(max(head.num_classes for head in heads), *self.bounds)

    @classmethod
    def without_target(cls, config: dict[str, Any]) -> dict[str, Any]:
        return dict({key: config[key] for key in ('tap', 'memory', 'predicts') if key in config}, type='MovingAverage')

    def start(self, pairs: Iterable[Batches]) -> None:
        self.thresholds.forget_target()  # a run that starts from another's checkpoint may have another

    def update(self, model: Any, progress: Progress) -> None:
        if progress.done > progress.burn_in:
            self.thresholds.update(self.ema_rate(progress.steps))
        super().update(model, progress)

    @torch.no_grad()
    def pseudo_labels(self, batch: Batch, step: Step) -> list[InstanceData]:
        detector, inference_pass = self.model.detector, self.model.inference_pass(batch.images, batch.samples)
        trunk = dict(trunk=getattr(detector, 'neck', None) or detector.backbone)
        with recording(trunk) as calls:
            blank = [type(sample)(metainfo=sample.metainfo) for sample in batch.samples]
            samples = inference_pass.predict(blank, rescale=False, grow=self.model.caps_grow)
        step.notes[self, batch.stream.name] = inference_pass, calls['trunk'].output

        # A second guess at an object's class would, under a low threshold, teach a class that the target lacks.
        detections = [sample.pred_instances for sample in samples]
        detections = [found[nms(found.bboxes.float(), found.scores.float(), _SAME_OBJECT)] for found in detections]
        true = [sample.gt_instances for own in step.batches.values() if own.stream.labelled for sample in own.samples]
        self.thresholds.observe(detections, true)
        thresholds, labels = self.thresholds(), []
        for found in detections:
            sure = (found.scores >= thresholds[found.labels]) & (found.bboxes[:, 2:] > found.bboxes[:, :2] + 1).all(1)
            labels.append(InstanceData(bboxes=found.bboxes[sure].float(), labels=found.labels[sure]))
        return labels

    @torch.no_grad()
    def logits(self, rois: Tensor, stream: str, step: Step) -> Tensor | None:
        if not self.distil:
            return None
        inference_pass, levels = step.notes[self, stream]
        with inference_pass.attached():
            return box_logits(self.model.detector.roi_head, levels, rois).float()

    def trust(self) -> Tensor:
        return ~self.thresholds.collapsed()

    def loss(self, step: Step) -> Losses:
        """Only figures: each class's pseudo-boxes per image and threshold, and whether the teacher has collapsed."""
        figures = dict(boxes=self.thresholds.kept(), threshold=self.thresholds())
        terms = {f'{name}/{label}': value for name, values in figures.items() for label, value in enumerate(values)}
        return {**terms, 'collapsed': self.thresholds.collapsed().float()}
