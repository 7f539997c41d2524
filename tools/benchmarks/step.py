"""Times whole training steps, loading included, beside their baselines, on a GPU if there is one.

The stock way is the same model in float32 and NCHW, with mmengine's own optimiser set-up and no image cache.
"""

import argparse
import statistics
import tempfile
import time
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import torch
from harness import GPU, SIZES, apart, demo_config, hardware, heading, peak_gib, row, train
from mmdet.registry import MODELS
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch.utils.flop_counter import FlopCounterMode

from mmdet_da.apis.configs import stock_config
from mmdet_da.config_tree import nodes
from mmdet_da.datasets.demo import CLASSES
from mmdet_da.engine.acceleration import best_precision, computing_in
from mmdet_da.models import Adapter, Losses, Step

WORK = ('ssa-da', 'swda', 'htcn', 'htcn-dadain', 'two-passes', 'teacher-tiny', 'teacher-standard')


@MODELS.register_module(force=True)
class TargetPass(Adapter):
    """Takes the target through the backbone and back, at no cost of its own."""

    def loss(self, step: Step) -> Losses:
        return {'loss': step.maps[self]['target'].values.float().mean() * 1e-6}


class Timing(NamedTuple):
    seconds: float
    gib: float
    flops: float


class Stopwatch(Hook):
    """The first step is not timed, and has its arithmetic counted."""

    priority = 'LOWEST'

    def __init__(self, count: bool) -> None:
        self.times: list[float] = []
        self.counter: Any = FlopCounterMode(display=False) if count else nullcontext()

    def before_train_epoch(self, runner: Runner) -> None:
        self.counter.__enter__()

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if not self.times:
            self.counter.__exit__(None, None, None)
        if GPU:
            torch.cuda.synchronize()
        self.times.append(time.perf_counter())


def the_stock_way(cfg: Config, amp: bool = False) -> Config:
    del cfg.optim_wrapper.constructor
    cfg.optim_wrapper.update(dict(type='AmpOptimWrapper', loss_scale='dynamic') if amp else dict(type='OptimWrapper'))
    for node in nodes(cfg.train_dataloader):
        if node.get('type') == 'DomainDataset':
            node['cache_gib'] = 0
    return cfg


def soft_teacher(ours: Config, size: tuple[int, int]) -> Config:
    """mmdet's own model, pipelines, sampler, hook and loop, with our detector, images and optimiser."""
    theirs, data = stock_config('soft-teacher_faster-rcnn_r50-caffe_fpn_180k_semi-0.1-coco'), ours.train_dataloader
    detector, loader = ours.model.detector, theirs.train_dataloader
    theirs.model.detector = detector
    theirs.model.data_preprocessor.data_preprocessor = detector.data_preprocessor
    loader.update(batch_size=data.batch_size, num_workers=data.num_workers, persistent_workers=False)
    loader.sampler.update(type='MultiSourceSampler', batch_size=data.batch_size, source_ratio=[1, 1])
    for dataset, domain in zip(loader.dataset.datasets, (data.dataset.source, data.dataset.target), strict=True):
        labels = Path(domain.path)
        dataset.update(data_root=str(labels.parent), ann_file=labels.name, data_prefix=dict(img=''), filter_cfg=None)
        dataset.metainfo = dict(classes=tuple(CLASSES))
    for node in nodes(loader):
        if node.get('type') == 'RandomResize':
            node.update(type='Resize', scale=size, keep_ratio=False)
    ours = the_stock_way(ours)
    ours.model, ours.train_dataloader, ours.custom_hooks = theirs.model, loader, theirs.custom_hooks
    ours.train_cfg = dict(type='IterBasedTrainLoop')
    return ours


def measure(work: str, way: str, folder: Path, steps: int | None) -> Timing:
    method, preset = ('teacher', work.removeprefix('teacher-')) if work.startswith('teacher') else (work, 'vgg16')
    cfg = demo_config(preset, 'ssa-da' if work == 'two-passes' else method, folder)
    if work == 'two-passes':
        cfg.model.adapters = dict(passes=dict(type='TargetPass', tap='high'))
    if method == 'teacher':
        cfg.model.adapters.view.zoom = (1, 1)  # both then see images of one size
        cfg = soft_teacher(cfg, SIZES[preset]) if way == 'stock' else cfg
    elif way != 'tuned':
        cfg = the_stock_way(cfg, amp=way == 'amp')
    warm, timed = (10, steps or 30) if GPU else (3, steps or 15) if preset == 'tiny' else (1, steps or 3)
    stopwatch = Stopwatch(count=way == 'tuned')
    train(cfg, warm + timed, stopwatch)
    seconds = statistics.median(end - start for start, end in pairwise(stopwatch.times[warm - 1 :]))
    return Timing(seconds, peak_gib(), stopwatch.counter.get_total_flops() if way == 'tuned' else 0)


def best_rate() -> float:
    """The FLOP/s of a large convolution, which no step can beat."""
    device = torch.device('cuda' if GPU else 'cpu')
    layer = torch.nn.Conv2d(512, 512, 3, padding=1).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    maps, times = torch.randn(8 if GPU else 1, 75, 150, 512, device=device).permute(0, 3, 1, 2), []
    with torch.no_grad(), computing_in(best_precision(device), layer):
        maps = layer(maps)
        for _ in range(10):
            started = time.perf_counter()
            layer(maps)[0, 0, 0, 0].item()
            times.append(time.perf_counter() - started)
    return 2 * maps.numel() * 512 * 9 / min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('work', nargs='*', default=WORK, help=f'by default all: {", ".join(WORK)}')
    parser.add_argument('--steps', type=int, help='timed steps, of which the median counts')
    args, rate = parser.parse_args(), apart(best_rate)
    print(f'{hardware()}A large convolution reaches {rate / 1e9:.0f} GFLOP/s.\n')
    heading('Work', 'Baseline', 's / step', 'Ours', 'Speed-up', 'Floor', 'Peak GiB', 'Ours', 'Share')
    with tempfile.TemporaryDirectory() as folder:
        for work in args.work:
            ours, teaches = apart(measure, work, 'tuned', Path(folder), args.steps), work.startswith('teacher')
            for way in ('stock', 'amp') if GPU and not teaches else ('stock',):
                base = apart(measure, work, way, Path(folder), args.steps)
                speed = f'{base.seconds:.3g}', f'{ours.seconds:.3g}', f'{base.seconds / ours.seconds:.2f}×'
                memory = f'{base.gib:.2f}', f'{ours.gib:.2f}', f'{ours.gib / base.gib:.2f}'
                row(work, 'SoftTeacher' if teaches else way, *speed, f'{ours.flops / rate:.3g}', *memory)


if __name__ == '__main__':
    main()
