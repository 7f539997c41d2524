"""The arithmetic and the peak memory of a training step of each benchmark config, at its data's image sizes."""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import mmcv
from harness import apart, hardware, heading, peak_gib, row, train
from step import Stopwatch

from mmdet_da.apis import load_config, recipe
from mmdet_da.apis.configs import CONFIGS
from mmdet_da.config_tree import first, nodes
from mmdet_da.datasets.demo import CLASSES, write_split

SIZES = dict(cityscapes=(2048, 1024), foggy=(2048, 1024), kitti=(1242, 375), sim10k=(1914, 1052))
OTHER_SIZE = 500, 375  # Pascal VOC's usual one, which stands for the paintings too


def measure(path: Path, folder: Path) -> tuple[float, float]:
    """TFLOP and GiB, past any burn-in, on the demo's scenes. Of accumulated batches, only one is run."""
    cfg = load_config(path)
    data, batches = cfg.train_dataloader.dataset, cfg.optim_wrapper.pop('accumulative_counts', 1)
    names = path.stem.rpartition('_')[2].split('-to-')
    for stream, split, name in zip(('source', 'target'), ('clear', 'fog'), names, strict=True):
        scenes = dict(
            type='DomainDataset', path=str(write_split(folder, split)), classes=CLASSES if stream == 'source' else None
        )
        data[stream] = dict(scenes, pipeline=first(data[stream], 'pipeline'))
        for step in data[stream].pipeline:
            if step.type in ('Resize', 'RandomChoiceResize'):
                scale = step.pop('scales')[-1] if 'scales' in step else step.scale
                step.update(
                    type='Resize', scale=mmcv.rescale_size(SIZES.get(name, OTHER_SIZE), scale), keep_ratio=False
                )
    recipe.drop_pretraining(cfg.model)
    for node in nodes(cfg.model.detector):
        if 'num_classes' in node:
            node['num_classes'] = len(CLASSES)
        if 'vit' in node:
            node['vit'].update(weights=None, cache_gib=0)
    cfg.val_dataloader = cfg.val_evaluator = cfg.val_cfg = cfg.load_from = None
    cfg.merge_from_dict({'work_dir': str(folder / 'run'), 'train_cfg.burn_in': 0, 'train_dataloader.num_workers': 0})
    train(cfg, 2, stopwatch := Stopwatch(count=True))  # the optimiser's state is there from the second step
    return stopwatch.counter.get_total_flops() * batches / 1e12, peak_gib()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('pattern', nargs='?', default='*', help='of the configs, such as "*vgg16*"')
    pattern, costs = parser.parse_args().pattern, defaultdict(list)
    paths = [path for path in CONFIGS.glob('[!_]*/*-to-*.py') if path.match(pattern) and path.parent.name != 'oracle']
    for path in sorted(paths, key=lambda path: path.stem.split('_')[::-1]):
        costs[path.stem.partition('_')[2]].append(path)
    print(hardware())
    heading('Benchmark', 'Method: TFLOP, GiB')
    with tempfile.TemporaryDirectory() as folder:
        for benchmark, configs in costs.items():
            measured = {path.stem.partition('_')[0]: apart(measure, path, Path(folder)) for path in configs}
            row(
                f'`{benchmark}`', '; '.join(f'`{name}` {work:.3g}, {gib:.1f}' for name, (work, gib) in measured.items())
            )


if __name__ == '__main__':
    main()
