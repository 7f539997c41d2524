"""The tuned path: mixed precision where the hardware gains from it, channels-last, a fused optimiser."""

import ctypes
import inspect
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmdet.registry import OPTIM_WRAPPER_CONSTRUCTORS, OPTIM_WRAPPERS
from mmengine.logging import print_log
from mmengine.optim import DefaultOptimWrapperConstructor, OptimWrapper
from torch import Tensor, nn

from ..errors import unknown
from ..upstream.float32_boxes import float32_only_operators, keep_boxes_in_float32
from ..upstream.narrow_convolutions import breaks_in_channels_last, widen_single_columns

_PRECISIONS = {'bfloat16': torch.bfloat16, 'float16': torch.float16, 'float32': torch.float32}


def best_precision(device: torch.device) -> str:
    """bfloat16 where the hardware computes in it, float16 on older GPUs with tensor cores, else float32."""
    if device.type == 'cuda':
        major, _ = torch.cuda.get_device_capability(device)
        return 'bfloat16' if major >= 8 else 'float16' if major == 7 else 'float32'
    # Torch's other tests for bfloat16 also say yes where it is emulated, and slower than float32.
    native = getattr(torch.cpu, '_is_avx512_bf16_supported', lambda: False)
    return 'bfloat16' if device.type == 'cpu' and native() else 'float32'


def keep_freed_memory() -> None:
    """glibc returns each large tensor's pages to the kernel, which zeroes them again for the next step."""
    if platform.libc_ver()[0] == 'glibc':
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, -1)


@OPTIM_WRAPPERS.register_module()
class TunedOptimWrapper(OptimWrapper):
    """Autocast on CPU as well as CUDA, with loss scaling for float16. Built by ``TunedOptimWrapperConstructor``."""

    def __init__(self, precision: str = 'float32', **wrapper: Any) -> None:
        super().__init__(**wrapper)
        self.precision = precision
        self.scaler = torch.cuda.amp.GradScaler() if precision == 'float16' else None

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        device = next(model.parameters()).device.type
        with super().optim_context(model):
            if self.precision == 'float32':
                yield
            else:
                with torch.autocast(device, _PRECISIONS[self.precision]):
                    yield

    def backward(self, loss: Tensor, **kwargs: Any) -> None:
        super().backward(self.scaler.scale(loss) if self.scaler else loss, **kwargs)

    def step(self, **kwargs: Any) -> None:
        if not self.scaler:
            return super().step(**kwargs)
        self.scaler.unscale_(self.optimizer)
        if self.clip_grad_kwargs:
            self._clip_grad()
        self.scaler.step(self.optimizer, **kwargs)
        self.scaler.update()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | ({'loss_scaler': self.scaler.state_dict()} if self.scaler else {})

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        scaler = state_dict.pop('loss_scaler', None)
        if self.scaler and scaler:
            self.scaler.load_state_dict(scaler)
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
        tuned = self.optim_wrapper_cfg.pop('tuned', True)
        precision = self.optim_wrapper_cfg.pop('precision', None) or best_precision(device)
        if precision not in _PRECISIONS:
            raise unknown('precision', precision, _PRECISIONS)
        obstacles = float32_only_operators(model)
        if not tuned or obstacles:
            precision = 'float32'
        elif (device.type, precision) != ('cpu', 'float32') or not breaks_in_channels_last(model):
            model.to(memory_format=torch.channels_last)
            keep_boxes_in_float32(model)
        if tuned and _can_fuse(self.optimizer_cfg['type'], device):
            self.optimizer_cfg.setdefault('fused', True)
        if tuned and device.type == 'cpu':
            keep_freed_memory()
            widen_single_columns(model)
        reason = f', because of {", ".join(obstacles)}' if tuned and obstacles else ''
        print_log(f'Training in {precision} on {device.type}{reason}', logger='current')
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


def _can_fuse(optimizer: Any, device: torch.device) -> bool:
    stock = getattr(torch.optim, str(optimizer), None)
    on_device = device.type == 'cuda' or (device.type == 'cpu' and torch.__version__ >= '2.4')
    return on_device and stock is not None and 'fused' in inspect.signature(stock).parameters
