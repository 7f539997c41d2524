"""What the speed benchmarks share. Weights are random, so nothing is downloaded."""

import multiprocessing
import os
import resource
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmdet_da.apis import recipe
from mmdet_da.apis.training import quietly
from mmdet_da.config_tree import nodes
from mmdet_da.datasets.demo import CLASSES, write_split
from mmdet_da.upstream.private import tree_of

Result = TypeVar('Result')
GPU = torch.cuda.is_available()
SIZES = dict(tiny=(256, 256), standard=(1333, 800), vgg16=(1200, 600))

warnings.simplefilter('ignore')
os.environ['PYTORCH_NVML_BASED_CUDA_CHECK'] = '1'  # or importing mmengine starts CUDA, which no fork can then use
_processes = multiprocessing.get_context('forkserver')
_processes.set_forkserver_preload(['mmdet_da.apis'])


def hardware() -> str:
    device = torch.cuda.get_device_name() if GPU else f'CPU, {torch.get_num_threads()} threads'
    return f'{device}; torch {torch.__version__}\n'


def apart(function: Callable[..., Result], *arguments: Any) -> Result:
    """In a process of its own, so that each has its own peak of memory."""
    with ProcessPoolExecutor(1, _processes) as process:
        return process.submit(function, *arguments).result()


def peak_gib() -> float:
    """Of the GPU, or else of the whole process."""
    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == 'darwin' else 1024)
    return (torch.cuda.max_memory_allocated() if GPU else host) / 2**30


def demo_config(preset: str, method: str, folder: Path, size: tuple[int, int] | None = None) -> Config:
    """On the demo's scenes, stretched to the preset's full image size, and adapting from the first step."""
    cfg = recipe.compose(preset, method, CLASSES, None, None, seed=0)
    source, target = (str(write_split(folder, split)) for split in ('clear', 'fog'))
    recipe.set_data(cfg, dict(path=source, classes=CLASSES), dict(path=target), None, workers=4 * GPU)
    recipe.drop_pretraining(cfg.model)
    for node in nodes(tree_of(cfg)):
        if node.get('type') == 'Resize':
            node.update(scale=size or SIZES[preset], keep_ratio=False)
    cfg.merge_from_dict({'work_dir': str(folder / 'run'), 'train_cfg.burn_in': 0})
    return cfg


def train(cfg: Config, steps: int, watcher: Hook) -> Runner:
    cfg.train_cfg.max_iters = steps
    cfg.default_hooks.checkpoint = None
    del cfg.default_hooks.results
    with quietly():
        runner = Runner.from_cfg(cfg)
        runner.register_hook(watcher)
        runner.train()
    return runner


def row(*cells: object) -> None:
    print('| ' + ' | '.join(map(str, cells)) + ' |', file=sys.__stdout__, flush=True)


def heading(*cells: str) -> None:
    row(*cells)
    print('|---' * len(cells) + '|', file=sys.__stdout__)
