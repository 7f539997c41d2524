"""A Faster R-CNN's whole prediction in operations that can be traced. Boxes are x1, y1, x2, y2."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from mmdet.models.dense_heads import RPNHead
from mmdet.models.roi_heads import SingleRoIExtractor, StandardRoIHead
from mmdet.models.task_modules import AnchorGenerator, DeltaXYWHBBoxCoder
from mmdet.models.task_modules.coders.delta_xywh_bbox_coder import delta2bbox
from torch import Tensor, nn
from torch.nn.functional import pad

from ..models import Batch, DomainAdaptiveDetector
from ..structures import TARGET
from ..upstream.private import swaps_channels
from ..upstream.thin_images import THINNEST
from .operators import best, nms, resize, roi_align


def obstacle(detector: Any, pipeline: Sequence[Mapping[str, Any]]) -> str | None:
    """Why ``Graph`` would not compute what this detector does, if it would not."""
    steps = [step['type'] for step in pipeline]
    if steps != ['LoadImageFromFile', 'Resize', 'PackDetInputs'] or set(pipeline[1]) - {'type', 'scale', 'keep_ratio'}:
        return f'its test pipeline does more than load an image and resize it to a scale: {", ".join(steps)}'
    if type(getattr(detector, 'rpn_head', None)) is not RPNHead or type(detector.roi_head) is not StandardRoIHead:
        return f'the graph is that of a Faster R-CNN, and this {type(detector).__name__} has other heads'
    rpn, extractor, head = detector.rpn_head, detector.roi_head.bbox_roi_extractor, detector.roi_head.bbox_head
    usual = [
        (rpn.prior_generator, AnchorGenerator),
        (rpn.bbox_coder, DeltaXYWHBBoxCoder),
        (extractor, SingleRoIExtractor),
        (head.bbox_coder, DeltaXYWHBBoxCoder),
    ]
    for part, kind in usual:
        if type(part) is not kind:
            return f'it has a {type(part).__name__} where the graph has a {kind.__name__}'
    operators = {type(own).__name__ for own in detector.modules() if own.__module__.startswith('mmcv.ops')}
    operators |= {own.nms.get('type', 'nms') for own in (detector.test_cfg.rpn, detector.test_cfg.rcnn)}
    if others := sorted(operators - {'RoIAlign', 'nms'}):
        return f'ONNX has no standard operator for its {", ".join(others)}'
    return None


class Graph(nn.Module):
    """From an RGB image of (H, W, 3) bytes, and the score to exceed, to its ``boxes``, ``scores`` and ``labels``.

    It takes the model over, and works only while it is traced.

    Args:
        resizing: The config of the test pipeline's ``Resize``.
    """

    def __init__(self, model: DomainAdaptiveDetector, resizing: Mapping[str, Any]) -> None:
        super().__init__()
        self.model, self.scale, self.keep_ratio = model, resizing['scale'], resizing.get('keep_ratio', False)
        model.detector.roi_head.bbox_roi_extractor.__class__ = _BranchlessExtractor

    def forward(self, image: Tensor, lowest_score: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        given = torch.stack(list(image.shape[:2]))  # type: ignore[arg-type]
        size, detector = self._resized(given), self.model.detector
        sample: Any = SimpleNamespace(img_shape=(size[0], size[1]), get=dict(stream=TARGET).get)
        inference_pass = self.model.pass_of(Batch(self._normalised(resize(image, size)), [sample]))
        limits = size.flip(0).repeat(2).float()
        with inference_pass.attached():
            levels = detector.extract_feat(inference_pass.batch.images)
            boxes, scores, labels = self._classify(levels, self._propose(levels, limits), limits, lowest_score)
        return boxes * (given.flip(0).repeat(2) / limits), scores, labels

    def _resized(self, given: Tensor) -> Tensor:
        if not self.keep_ratio:
            return torch.tensor(self.scale[::-1])
        sides = given.double()
        factor = torch.stack([max(self.scale) / sides.max(), min(self.scale) / sides.min()]).min()
        return (sides * factor + 0.5).long().clamp(min=THINNEST)

    def _normalised(self, pixels: Tensor) -> Tensor:
        """mmdet's pipeline would have loaded them as BGR."""
        stock, images = self.model.detector.data_preprocessor, pixels.permute(2, 0, 1)[None]
        images = images if swaps_channels(stock) else images.flip(1)
        if hasattr(stock, 'mean'):
            images = (images - stock.mean) / stock.std
        below, beside = ((stock.pad_size_divisor - 1) * side % stock.pad_size_divisor for side in images.shape[2:])
        return pad(images, (0, beside, 0, below), value=float(stock.pad_value))

    def _propose(self, levels: Sequence[Tensor], limits: Tensor) -> Tensor:
        rpn, settings = self.model.detector.rpn_head, self.model.detector.test_cfg.rpn
        anchors = rpn.prior_generator.grid_priors([level.shape[2:] for level in levels], device='cpu')
        candidates = []
        for number, (logits, deltas, own) in enumerate(zip(*rpn(levels), anchors, strict=True)):
            logits = logits.permute(0, 2, 3, 1).reshape(-1, rpn.cls_out_channels)
            scores = (logits.sigmoid() if rpn.use_sigmoid_cls else logits.softmax(1))[:, 0]
            kept = best(scores, settings.get('nms_pre', 0))
            boxes = _decode(rpn.bbox_coder, own[kept], deltas.permute(0, 2, 3, 1).reshape(-1, 4)[kept], limits)
            candidates.append((boxes, scores[kept], torch.full_like(kept, number)))
        boxes, scores, groups = (torch.cat(parts) for parts in zip(*candidates, strict=True))
        kept = ((boxes[:, 2:] - boxes[:, :2]).min(1).values > settings.get('min_bbox_size', -1)).nonzero()[:, 0]
        return boxes[kept][
            nms(boxes[kept], scores[kept], groups[kept], settings.nms.iou_threshold, settings.max_per_img)
        ]

    def _classify(
        self, levels: Sequence[Tensor], proposals: Tensor, limits: Tensor, lowest_score: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        roi_head, settings = self.model.detector.roi_head, self.model.detector.test_cfg.rcnn
        extractor, head = roi_head.bbox_roi_extractor, roi_head.bbox_head
        pooled = extractor(levels[: extractor.num_inputs], pad(proposals, (1, 0)))
        logits, deltas = head(roi_head.shared_head(pooled) if roi_head.with_shared_head else pooled)
        scores = (head.loss_cls.get_activation(logits) if head.custom_cls_channels else logits.softmax(1))[:, :-1]
        deltas = deltas.repeat(1, head.num_classes) if head.reg_class_agnostic else deltas
        boxes = _decode(head.bbox_coder, proposals.repeat(1, head.num_classes).reshape(-1, 4), deltas, limits)
        kept = (scores.flatten() > lowest_score).nonzero()[:, 0]
        boxes, scores, labels = boxes[kept], scores.flatten()[kept], kept % head.num_classes
        groups = torch.zeros_like(labels) if settings.nms.get('class_agnostic') else labels
        kept = nms(boxes, scores, groups, settings.nms.iou_threshold, settings.max_per_img)
        return boxes[kept], scores[kept], labels[kept]


def _decode(coder: Any, priors: Tensor, deltas: Tensor, limits: Tensor) -> Tensor:
    clamp = dict(add_ctr_clamp=coder.add_ctr_clamp, ctr_clamp=coder.ctr_clamp)
    boxes = delta2bbox(priors, deltas.reshape(-1, 4), coder.means, coder.stds, **clamp)
    return boxes.clamp(min=0).minimum(limits) if coder.clip_border else boxes


class _BranchlessExtractor(SingleRoIExtractor):
    """mmdet's skips a level that no region falls to, and a trace would then skip it for good."""

    def forward(self, feats: Sequence[Tensor], rois: Tensor, roi_scale_factor: float | None = None) -> Tensor:
        levels = self.map_roi_levels(rois, len(feats))
        members = [(levels == level).nonzero()[:, 0] for level in range(len(feats))]
        pooled = [
            roi_align(own, rois[kept], layer) for own, kept, layer in zip(feats, members, self.roi_layers, strict=False)
        ]
        return torch.cat(pooled)[best(-torch.cat(members).float(), 0)]
