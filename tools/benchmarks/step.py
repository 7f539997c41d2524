"""Times a whole training step at the papers' size, the stock way and on the tuned path, side by side.

VGG16, one source and one target image of 600×1200. The stock way is the same model with ``optim_wrapper.tuned=False``:
float32, NCHW and plain SGD. Each runs in a process of its own, since the tuned path changes the allocator's settings.
"""

import argparse
import math
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmdet_da.apis import recipe
from mmdet_da.apis.runs import quietly
from mmdet_da.config_tree import nodes
from mmdet_da.datasets.demo import CLASSES, write_split

WARM_UP = 2


class Stopwatch(Hook):
    """From a loaded batch to updated weights."""

    priority = 'HIGHEST'

    def __init__(self) -> None:
        self.seconds: list[float] = []
        self.loss = math.nan

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        self.started = time.perf_counter()

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        self.seconds.append(time.perf_counter() - self.started)
        self.loss = outputs['loss']


def measure(method: str, tuned: bool, steps: int, pretrained: bool, folder: Path) -> tuple[float, float, float, str]:
    """The median seconds per step, the peak memory in GiB, the last loss and the precision."""
    cfg = recipe.compose('vgg16', method, CLASSES, None, None, seed=0)
    source, target = (str(write_split(folder, split)) for split in ('clear', 'fog'))
    recipe.set_data(cfg, dict(path=source, classes=CLASSES), dict(path=target), None, workers=0)
    for node in nodes(cfg.train_dataloader):
        if node.get('type') == 'Resize':
            node.update(scale=(1200, 600), keep_ratio=False)
    if not pretrained:
        recipe.drop_pretraining(cfg.model)
    cfg.merge_from_dict(
        {
            'work_dir': str(folder / 'run'),
            'optim_wrapper.tuned': tuned,
            'train_cfg.max_iters': WARM_UP + steps,
            'default_hooks.checkpoint.save_last': False,
        }
    )
    with quietly():
        runner, stopwatch = Runner.from_cfg(cfg), Stopwatch()
    runner.register_hook(stopwatch)
    runner.train()
    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == 'darwin' else 1024)
    peak = torch.cuda.max_memory_reserved() if torch.cuda.is_available() else host
    return statistics.median(stopwatch.seconds[WARM_UP:]), peak / 2**30, stopwatch.loss, runner.optim_wrapper.precision


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('methods', nargs='*', default=['ssa-da'])
    parser.add_argument('--steps', type=int, default=5, help='timed steps, after two to warm up')
    parser.add_argument('--random-weights', action='store_true', help='skip the download of the ImageNet weights')
    args = parser.parse_args()
    hardware = torch.cuda.get_device_name() if torch.cuda.is_available() else f'CPU, {torch.get_num_threads()} threads'
    print(f'{hardware}; torch {torch.__version__}\n')
    print('| Method | Way | s / step | Speed-up | Peak GiB | Last loss |\n|---|---|---|---|---|---|')
    with tempfile.TemporaryDirectory() as folder:
        for method in args.methods:
            stock = None
            for tuned in (False, True):
                with ProcessPoolExecutor(1, multiprocessing.get_context('spawn')) as process:
                    job = process.submit(measure, method, tuned, args.steps, not args.random_weights, Path(folder))
                    seconds, peak, loss, precision = job.result()
                stock, way = stock or seconds, f'{"tuned" if tuned else "stock"}, {precision}'
                print(
                    f'| {method} | {way} | {seconds:.2f} | {stock / seconds:.2f}× | {peak:.1f} | {loss:.2f} |',
                    flush=True,
                )


if __name__ == '__main__':
    main()
