"""A progress bar in place of the log on the terminal."""

import sys
import time
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from tqdm import tqdm

_WARM, _TIMED = 2, 5  # the first steps are slow, and the next few tell the pace


class ProgressBarHook(Hook):
    """Shows steps, loss and the time left on standard error, and says early how long the run will take."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.bar: Any = None

    def before_train(self, runner: Runner) -> None:
        interval = 0.2 if sys.stderr.isatty() else 30  # a log file needs no animation
        self.first = runner.iter
        self.bar = tqdm(desc=self.title, initial=runner.iter, total=runner.max_iters, unit='step', mininterval=interval)

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self.bar.set_postfix_str(f'loss {outputs["loss"]:.2f}', refresh=False)
        self.bar.update()
        done, left = runner.iter + 1 - self.first, runner.max_iters - runner.iter - 1
        if done == _WARM:
            self.clock = time.perf_counter()
        elif done == _WARM + _TIMED:
            minutes = (time.perf_counter() - self.clock) / _TIMED * left / 60
            expected = f'{minutes / 60:.1f} hours' if minutes > 90 else f'{max(minutes, 1):.0f} min'
            self.bar.write(f'Expected to take about {expected}.', file=sys.stderr)
        if not left:
            self.bar.close()

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
