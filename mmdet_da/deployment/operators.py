"""What mmdet leaves to OpenCV and mmcv, in standard ONNX operators. Sizes are tensors, so that a trace takes any."""

from typing import Any

import torch
import torchvision.ops
from torch import Tensor

_ONE = 2048  # in OpenCV's fixed-point weights


def resize(image: Tensor, size: Tensor) -> Tensor:
    """OpenCV's bilinear resizing of (H, W, 3) bytes, with its roundings. It reads only the rows that it needs."""
    rows, row_weights = _neighbours(image.shape[0], size[0])
    columns, column_weights = _neighbours(image.shape[1], size[1])
    terms = []
    for row, row_weight in zip(rows, row_weights, strict=True):
        lines = image.index_select(0, row)
        left, right = (lines.index_select(1, own).int() for own in columns)
        across = left * column_weights[0][:, None] + right * column_weights[1][:, None]
        terms.append(_divided(_divided(across, 16) * row_weight[:, None, None], 65536))
    return _divided(terms[0] + terms[1] + 2, 4).float()


def _divided(values: Tensor, divisor: int) -> Tensor:
    return torch.div(values, values.new_tensor(divisor), rounding_mode='trunc')


def _neighbours(before: Any, after: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """Along one axis, the two pixels that each new one lies between, and their weights."""
    places = ((torch.arange(after).double() + 0.5) * (before.double() / after.double()) - 0.5).float()  # type: ignore[call-overload]
    first = places.floor()
    indices = [own.long().clamp(min=0).minimum(before - 1) for own in (first, first + 1)]
    return indices, [(own * _ONE).round().int() for own in (1 - (places - first), places - first)]


def best(scores: Tensor, count: int) -> Tensor:
    """The indices of the highest scores: this many, or all if there are fewer or the count is not positive."""
    present: Any = scores.shape[0]
    return scores.topk(present.clamp(max=count) if count > 0 else present).indices


def nms(boxes: Tensor, scores: Tensor, groups: Tensor, overlap: float, count: int) -> Tensor:
    """The indices of up to ``count`` boxes, best first, that no better one of their group overlaps by more."""
    apart = groups.float() * (torch.cat([boxes.flatten().abs(), boxes.new_zeros(1)]).max() * 2 + 1)
    return _NonMaxSuppression.apply(boxes + apart[:, None], scores, overlap, count if count > 0 else 2**31)


class _NonMaxSuppression(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, boxes: Tensor, scores: Tensor, overlap: float, count: int) -> Tensor:
        return torchvision.ops.nms(boxes, scores, overlap)[:count]

    @staticmethod
    def symbolic(graph: Any, boxes: Any, scores: Any, overlap: float, count: int) -> Any:
        def constant(value: Any) -> Any:
            return graph.op('Constant', value_t=torch.tensor(value))

        batch = graph.op('Unsqueeze', boxes, constant([0])), graph.op('Unsqueeze', scores, constant([0, 1]))
        kept = graph.op('NonMaxSuppression', *batch, constant([count]), constant([overlap]))
        return graph.op('Gather', kept, constant(2), axis_i=1)


def roi_align(features: Tensor, rois: Tensor, layer: Any) -> Tensor:
    """What ``layer``, mmcv's ``RoIAlign``, gives."""
    settings = list(layer.output_size), layer.spatial_scale, layer.sampling_ratio, layer.aligned
    return _RoIAlign.apply(features, rois[:, 1:], rois[:, 0].long(), settings)


class _RoIAlign(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, boxes: Tensor, images: Tensor, settings: tuple[Any, ...]) -> Tensor:
        return torchvision.ops.roi_align(features, torch.cat([images[:, None].float(), boxes], 1), *settings)

    @staticmethod
    def symbolic(graph: Any, features: Any, boxes: Any, images: Any, settings: tuple[Any, ...]) -> Any:
        (height, width), scale, samples, aligned = settings
        return graph.op(
            'RoiAlign',
            *(features, boxes, images),
            coordinate_transformation_mode_s='half_pixel' if aligned else 'output_half_pixel',
            output_height_i=height,
            output_width_i=width,
            sampling_ratio_i=samples,
            spatial_scale_f=scale,
        )
