"""A progress bar in place of the log on the terminal."""

import sys
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from tqdm import tqdm


class ProgressBarHook(Hook):
    """Shows steps, loss and the time left, on standard error."""

    def __init__(self, title: str) -> None:
        self.title = title

    def before_train(self, runner: Runner) -> None:
        interval = 0.2 if sys.stderr.isatty() else 30  # a log file needs no animation
        self.bar = tqdm(desc=self.title, initial=runner.iter, total=runner.max_iters, unit='step', mininterval=interval)

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self.bar.set_postfix_str(f'loss {outputs["loss"]:.2f}', refresh=False)
        self.bar.update()
        if runner.iter + 1 == runner.max_iters:
            self.bar.close()
