"""Setting a model up for speed on the device where it is."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from mmcv.ops import RoIAlign
from mmdet.models.dense_heads import RPNHead
from mmdet.models.task_modules import MaxIoUAssigner
from torch import nn

from ...errors import InputError, unknown
from ...upstream.float32_boxes import float32_only_operators, keep_boxes_in_float32
from ...upstream.narrow_convolutions import breaks_in_channels_last, widen_single_columns
from ...upstream.operators import is_compiled
from ...upstream.private import cpu_has_bfloat16
from .assigner import UnsynchronisedAssigner
from .linear import SlicedLinear
from .proposals import BestFirstRPNHead
from .roi_align import SparseRoIAlign

_PRECISIONS = {'bfloat16': torch.bfloat16, 'float16': torch.float16, 'float32': torch.float32}


def best_precision(device: torch.device) -> str:
    """bfloat16 where the hardware computes in it, float16 on older GPUs with tensor cores, else float32."""
    if device.type == 'cuda':
        major, _ = torch.cuda.get_device_capability(device)
        return 'bfloat16' if major >= 8 else 'float16' if major == 7 else 'float32'
    return 'bfloat16' if device.type == 'cpu' and cpu_has_bfloat16() else 'float32'


def computing_in(precision: str, where: nn.Module | torch.device) -> AbstractContextManager[Any]:
    device = where if isinstance(where, torch.device) else next(where.parameters()).device
    return nullcontext() if precision == 'float32' else torch.autocast(device.type, _PRECISIONS[precision])


def accelerate(model: nn.Module, precision: str | None = None) -> str:
    """Changes the model in place, and not its state dict. Returns the precision to compute in."""
    device = next(model.parameters()).device
    precision = precision or best_precision(device)
    if precision not in _PRECISIONS:
        raise unknown('precision', precision, _PRECISIONS)
    if (device.type, precision) == ('cpu', 'float16'):
        raise InputError('float16 needs a GPU. On a CPU, choose bfloat16 or float32.')
    obstacles = float32_only_operators(model)
    if not getattr(model, 'tuned', False):
        vars(model)['tuned'] = True
        for part in (part for module in model.modules() for part in vars(module).values()):
            if type(part) is MaxIoUAssigner:
                part.__class__ = UnsynchronisedAssigner
        if device.type == 'cpu':
            widen_single_columns(model)
            _replace_slow_layers(model)
        if not obstacles:
            keep_boxes_in_float32(model)
            if (device.type, precision) != ('cpu', 'float32') or not breaks_in_channels_last(model):
                model.to(memory_format=torch.channels_last)
    return 'float32' if obstacles else precision


def convert_weights(model: nn.Module, precision: str) -> None:
    """For a model that will only predict: converts once the weights that autocast would convert for each image."""
    for layer in getattr(model, 'detector', model).modules():
        if type(layer) in (nn.Conv2d, nn.Linear, SlicedLinear):
            layer.to(_PRECISIONS[precision])


def _replace_slow_layers(model: nn.Module) -> None:
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if type(layer) is RoIAlign and layer.aligned and layer.pool_mode == 'avg':
                setattr(parent, name, SparseRoIAlign(layer))
            elif type(layer) is nn.Linear and layer.weight.numel() > SlicedLinear.worthwhile:
                layer.__class__ = SlicedLinear
            elif type(layer) is RPNHead and not is_compiled():  # mmcv's own NMS orders equal scores in another way
                layer.__class__ = BestFirstRPNHead
