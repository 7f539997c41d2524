"""mmdet does its box arithmetic in whatever type and layout the network hands it.

It casts RoIs to the features' type, and bfloat16 rounds a coordinate of 1,200 px to a multiple of 8. Compiled mmcv's
RoI operators read their input as contiguous NCHW without checking. So whatever leaves a network for mmdet's own code is
made float32 here, and contiguous for the RoI operators.
"""

from functools import partial
from typing import Any

import torch
from mmdet.models.dense_heads import DETRHead, TOODHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.roi_heads import BaseRoIExtractor, BBoxHead
from mmengine.utils import apply_to
from torch import Tensor, nn

_SAFE_OPERATORS = ('RoIAlign', 'RoIPool')


def _is_half(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype in (torch.float16, torch.bfloat16)


def _float32_outputs(module: nn.Module, args: Any, outputs: Any) -> Any:
    return apply_to(outputs, _is_half, Tensor.float)


def _float32_features(module: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
    features, *rest = args
    if not any(type(layer).__module__.startswith('mmcv.') for layer in module.modules()):
        return [level.float() for level in features], *rest
    return [level.to(torch.float32, memory_format=torch.contiguous_format).contiguous() for level in features], *rest


def _without_autocast(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Several heads take a cross-entropy of probabilities, which CUDA's autocast refuses."""
    with torch.autocast(next(function.__self__.parameters()).device.type, enabled=False):
        return function(*args, **kwargs)


def keep_boxes_in_float32(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, BaseRoIExtractor):
            module.register_forward_pre_hook(_float32_features)
        elif isinstance(module, BaseDenseHead | BBoxHead) or hasattr(module, 'loss_by_feat'):
            module.register_forward_hook(_float32_outputs)
        if hasattr(module, 'loss_by_feat'):
            module.loss_by_feat = partial(_without_autocast, module.loss_by_feat)  # type: ignore[assignment]


def float32_only_operators(model: nn.Module) -> list[str]:
    """The model's mmcv operators, such as deformable convolutions, that take neither bfloat16 nor channels-last.

    A DETR's head counts too: its boxes are shares of the image, which bfloat16 rounds to several pixels. So does
    TOOD's, which calls a deformable convolution as a function.
    """
    kinds = {kind for module in model.modules() for kind in type(module).__mro__}
    operators = {
        kind.__name__ for kind in kinds if kind.__module__.startswith('mmcv.ops') or kind in (DETRHead, TOODHead)
    }
    return sorted(operators.difference(_SAFE_OPERATORS))
