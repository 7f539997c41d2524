"""Follows the host's memory through a long run of ``auto``, with a narrow detector so that any leak stands out."""

import argparse
import resource
import tempfile
from pathlib import Path
from typing import Any

from harness import demo_config, heading, row, train
from mmengine.hooks import Hook
from mmengine.runner import Runner


class Gauge(Hook):
    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if self.every_n_train_iters(runner, max(runner.max_iters // 8, 1)):
            pages = int(Path('/proc/self/statm').read_text().split()[1])
            row(runner.iter + 1, round(pages * resource.getpagesize() / 2**20))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--steps', type=int, default=2000)
    steps = parser.parse_args().steps
    heading('Step', 'Resident MiB')
    with tempfile.TemporaryDirectory() as folder:
        cfg = demo_config('tiny', 'auto', Path(folder), size=(96, 96))
        narrow = dict(backbone=dict(base_channels=16), neck=dict(in_channels=[32, 64, 128]))
        cfg.merge_from_dict({'model.detector': narrow, 'train_dataloader.batch_size': 2})
        train(cfg, steps, Gauge())


if __name__ == '__main__':
    main()
