"""Training on the tuned path."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmdet.registry import OPTIM_WRAPPER_CONSTRUCTORS, OPTIM_WRAPPERS
from mmengine.logging import print_log
from mmengine.optim import DefaultOptimWrapperConstructor, OptimWrapper
from torch import Tensor, nn

from ...upstream.ddp_layout import renew_buckets
from ...upstream.private import clip_gradients
from ..wrapped import unwrapped
from .model import accelerate, computing_in


@OPTIM_WRAPPERS.register_module()
class TunedOptimWrapper(OptimWrapper):
    """Autocast on CPU as well as CUDA, with loss scaling for float16. Built by ``TunedOptimWrapperConstructor``."""

    def __init__(self, precision: str = 'float32', **wrapper: Any) -> None:
        super().__init__(**wrapper)
        self.precision = precision
        self.loss_scaler = _scaler() if precision == 'float16' else None

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), computing_in(self.precision, model):
            yield

    def backward(self, loss: Tensor, **kwargs: Any) -> None:
        super().backward(self.loss_scaler.scale(loss) if self.loss_scaler else loss, **kwargs)

    def step(self, **kwargs: Any) -> None:
        if not self.loss_scaler:
            with _in_memory_order(self.optimizer):
                return super().step(**kwargs)
        self.loss_scaler.unscale_(self.optimizer)
        clip_gradients(self)
        self.loss_scaler.step(self.optimizer, **kwargs)
        self.loss_scaler.update()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | ({'loss_scaler': self.loss_scaler.state_dict()} if self.loss_scaler else {})

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        scaler = state_dict.pop('loss_scaler', None)
        if self.loss_scaler and scaler:
            self.loss_scaler.load_state_dict(scaler)
        for group in state_dict['param_groups']:  # the checkpoint may be from a machine that fuses, and this one not
            group.update({key: self.optimizer.defaults[key] for key in ('fused', 'foreach') if key in group})
        super().load_state_dict(state_dict)
        # A fused step walks a parameter and its state in memory order, and the checkpoint's layout may be another.
        for parameter, state in self.optimizer.state.items():
            for key, value in state.items():
                if isinstance(value, Tensor) and value.shape == parameter.shape:
                    state[key] = torch.empty_like(parameter).copy_(value)


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class TunedOptimWrapperConstructor(DefaultOptimWrapperConstructor):
    """Sets up the model and the optimiser for speed. It reads two keys of ``optim_wrapper`` besides mmengine's own.

    ``tuned=False`` trains as stock mmdet does. ``precision`` overrides the choice of ``best_precision``.
    """

    def __call__(self, model: nn.Module) -> OptimWrapper:
        device = next(model.parameters()).device
        tuned, wanted = self.optim_wrapper_cfg.pop('tuned', True), self.optim_wrapper_cfg.pop('precision', None)
        precision = accelerate(unwrapped(model), wanted) if tuned else 'float32'
        renew_buckets(model)
        if tuned and _can_fuse(self.optimizer_cfg['type'], device, precision):
            self.optimizer_cfg.setdefault('fused', True)
        print_log(f'Training in {precision} on {device.type}', logger='current')
        self.optim_wrapper_cfg.update(type='TunedOptimWrapper', precision=precision)
        return super().__call__(model)

    def add_params(self, params: list[dict[str, Any]], module: nn.Module, prefix: str = '', **kwargs: Any) -> None:
        """mmengine makes a group per parameter, and a fused optimiser launches once per group: merge the equal ones."""
        super().add_params(params, module, prefix, **kwargs)
        if not prefix:
            merged: dict[str, dict[str, Any]] = {}
            for group in params:
                settings = {key: value for key, value in group.items() if key != 'params'}
                merged.setdefault(repr(settings), {**settings, 'params': []})['params'] += group['params']
            params[:] = merged.values()


@contextmanager
def _in_memory_order(optimizer: torch.optim.Optimizer) -> Iterator[None]:
    """A fused step on a CPU copies each channels-last tensor to NCHW and back. Shown it as NHWC, it has no need to."""
    weights = [weight for group in optimizer.param_groups if group.get('fused') for weight in group['params']]
    turned = [w for w in weights if w.is_cpu and w.ndim == 4 and w.grad is not None and not w.is_contiguous()]

    def permute(*axes: int) -> None:
        for weight in turned:
            for tensor in (weight, weight.grad, *optimizer.state[weight].values()):
                if isinstance(tensor, Tensor) and tensor.ndim == 4:
                    tensor.data = tensor.data.permute(axes)

    permute(0, 2, 3, 1)
    try:
        yield
    finally:
        permute(0, 3, 1, 2)


def _scaler() -> Any:
    """From torch's first scale of 65,536, a run would begin by skipping several steps."""
    return getattr(torch.amp, 'GradScaler', torch.cuda.amp.GradScaler)(init_scale=1024)


def _can_fuse(optimizer: Any, device: torch.device, precision: str) -> bool:
    if (optimizer, precision) == ('SGD', 'float16'):  # a skipped first step would leave its momentum unfilled
        return False
    stock = getattr(torch.optim, str(optimizer), None)
    on_device = device.type == 'cuda' or (device.type == 'cpu' and torch.__version__ >= '2.4')
    return on_device and stock is not None and 'fused' in inspect.signature(stock).parameters
