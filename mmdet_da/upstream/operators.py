"""mmdet's models do not import without ``mmcv._ext``, which only a compiled mmcv has.

Where it is absent, the operators that torchvision has are served from there, and any other fails when it is called.
Where it is present nothing is replaced.
"""

import importlib
import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import torchvision.ops
from torch import Tensor
from torch.nn.functional import one_hot

Pair = tuple[int, int]


class MissingOperator(NotImplementedError):
    """The commands print the message without a traceback."""


class AbsentExtension(ModuleType):
    """Stands in for ``mmcv._ext``."""

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith('__'):
            raise AttributeError(name)
        return lambda *args, **kwargs: _needs_compiled_mmcv(name)

    @staticmethod
    def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        if offset:
            boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
        return torchvision.ops.nms(boxes, scores, iou_threshold)


def _needs_compiled_mmcv(operator: str) -> NoReturn:
    raise MissingOperator(
        f'The operator {operator!r} needs compiled mmcv, and this environment has mmcv-lite. '
        'Install mmcv 2.1.0 from conda-forge or with `mim install mmcv==2.1.0`, or choose a model without it.'
    )


def roi_align(
    features: Tensor,
    rois: Tensor,
    output_size: Pair,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    pool_mode: str = 'avg',
    aligned: bool = True,
) -> Tensor:
    if pool_mode != 'avg':
        _needs_compiled_mmcv(f'roi_align with pool_mode={pool_mode}')
    return torchvision.ops.roi_align(features, rois, output_size, spatial_scale, sampling_ratio, aligned)


def deform_conv2d(
    features: Tensor,
    offset: Tensor,
    weight: Tensor,
    stride: Pair = (1, 1),
    padding: Pair = (0, 0),
    dilation: Pair = (1, 1),
    *groups_and_tuning: Any,  # torchvision reads the groups from the shapes
) -> Tensor:
    return torchvision.ops.deform_conv2d(features, offset, weight, None, stride, padding, dilation)


def modulated_deform_conv2d(
    features: Tensor,
    offset: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = (1, 1),
    padding: Pair = (0, 0),
    dilation: Pair = (1, 1),
    *groups: int,
) -> Tensor:
    return torchvision.ops.deform_conv2d(features, offset, weight, bias, stride, padding, dilation, mask)


def sigmoid_focal_loss(
    logits: Tensor,
    labels: Tensor,
    gamma: float = 2.0,
    alpha: float = 0.25,
    weight: Tensor | None = None,
    reduction: str = 'mean',
) -> Tensor:
    classes = logits.shape[1]  # the label after the last class is the background
    targets = one_hot(labels, classes + 1)[:, :classes].to(logits.dtype)
    loss = torchvision.ops.sigmoid_focal_loss(logits, targets, alpha, gamma)
    if weight is not None:
        loss = loss * weight[labels, None]
    if reduction == 'none':
        return loss
    return loss.sum() / (len(logits) if reduction == 'mean' else 1)


_SERVED: dict[str, Callable[..., Tensor]] = {
    'roi_align': roi_align,
    'deform_conv': deform_conv2d,
    'modulated_deform_conv': modulated_deform_conv2d,
    'focal_loss': sigmoid_focal_loss,
}


def is_compiled() -> bool:
    return not isinstance(sys.modules.get('mmcv._ext'), AbsentExtension)


def install() -> None:
    if importlib.util.find_spec('mmcv._ext'):
        return
    extension = sys.modules['mmcv._ext'] = AbsentExtension('mmcv._ext')
    extension.__spec__ = importlib.machinery.ModuleSpec('mmcv._ext', loader=None)
    package = importlib.import_module('mmcv.ops')
    for module, operator in _SERVED.items():
        for namespace in (package, sys.modules[f'mmcv.ops.{module}']):
            setattr(namespace, operator.__name__, operator)
