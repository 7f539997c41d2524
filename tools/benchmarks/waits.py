"""Counts, without a GPU, the operator calls of a step and those among them that would make the host wait for one.

The images are small, which changes neither count. What is done only on a CPU is switched off.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from harness import apart, demo_config, heading, row, train
from mmengine.hooks import Hook
from mmengine.runner import Runner
from step import WORK, the_stock_way
from torch.utils._python_dispatch import TorchDispatchMode

_STEPS = 3
_WAITING = ('_local_scalar_dense', 'nonzero', 'masked_select', '_unique2', 'equal', 'nms')


class Counter(TorchDispatchMode):
    calls = waits = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        indices = args[1] if name in ('index', 'index_put_') else ()
        # Assigning one number under a mask is a masked fill, which does not wait.
        by_mask = any(index is not None and index.dtype == torch.bool for index in indices)
        self.waits += name in _WAITING or (by_mask and (name == 'index' or args[2].ndim > 0))
        self.calls += not func.is_view
        return func(*args, **(kwargs or {}))


class Counting(Hook):
    def __init__(self) -> None:
        self.counter = Counter()

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        if batch_idx:  # the first step sets the optimiser up
            self.counter.__enter__()

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if batch_idx:
            self.counter.__exit__(None, None, None)
            self.counter.waits += 1  # the loop's one transfer, which is no operator on a CPU


def count(method: str, way: Callable[..., Any] | None, folder: Path) -> tuple[int, int]:
    cfg, counting = demo_config('vgg16', method, folder, size=(512, 320)), Counting()
    cfg.model.detector.roi_head.bbox_head.fc_out_channels = 64
    if way:
        way(cfg).optim_wrapper.optimizer.foreach = True  # torch's default on a GPU
    with patch('mmdet_da.engine.acceleration.model._replace_slow_layers'), patch.object(torch.Tensor, 'is_cpu', False):
        train(cfg, 1 + _STEPS, counting)
    return round(counting.counter.calls / _STEPS), round(counting.counter.waits / _STEPS)


def main() -> None:
    heading('Method', 'Operator calls, stock', 'Ours', 'Waits, stock', 'Ours')
    with tempfile.TemporaryDirectory() as folder:
        for method in WORK[:4]:
            stock, ours = (apart(count, method, way, Path(folder)) for way in (the_stock_way, None))
            row(method, stock[0], ours[0], stock[1], ours[1])


if __name__ == '__main__':
    main()
