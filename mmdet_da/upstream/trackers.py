"""mmengine's back ends for experiment trackers, put right for a command that a user runs in their own folders."""

import re
import sys
from typing import Any

from mmengine.config import Config
from mmengine.registry import VISBACKENDS
from mmengine.visualization import MLflowVisBackend, WandbVisBackend


@VISBACKENDS.register_module()
class WandbBackend(WandbVisBackend):
    """mmengine's uploads every Python file below the current folder, and calls a function that wandb has dropped."""

    def add_config(self, config: Config, **kwargs: Any) -> None:
        self.experiment.config.update(config.to_dict(), allow_val_change=True)

    def close(self) -> None:
        if hasattr(self, '_wandb'):
            self._wandb.finish(exit_code=int(bool(sys.exc_info()[1])))


@VISBACKENDS.register_module()
class MLflowBackend(MLflowVisBackend):
    """mmengine's uploads the user's files in the run folder, and fails on a list that holds dicts and other values."""

    def add_config(self, config: Config, **kwargs: Any) -> None:
        loader = config.train_dataloader
        seed, steps = config.get('randomness', {}).get('seed'), config.train_cfg.get('max_iters')
        self.experiment.log_params(
            dict(method=config.get('method'), seed=seed, steps=steps, batch_size=loader.batch_size)
        )
        self.experiment.log_text(config.pretty_text, 'config.py')

    def add_scalars(
        self, scalar_dict: dict[str, Any], step: int = 0, file_path: str | None = None, **kwargs: Any
    ) -> None:
        """A class's name may have characters that MLflow refuses in a key."""
        figures = {re.sub(r'[^\w/ -]', '_', key).strip('/').replace('//', '_'): own for key, own in scalar_dict.items()}
        super().add_scalars({key: own for key, own in figures.items() if own is not None}, step)

    def close(self) -> None:
        if hasattr(self, '_mlflow'):
            self._mlflow.end_run('FAILED' if sys.exc_info()[1] else 'FINISHED')
