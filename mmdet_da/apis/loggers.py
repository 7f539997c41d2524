"""``--logger``: experiment trackers beside the run's own log."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..errors import unknown
from ..extras import require

LOGGERS = ('tensorboard', 'mlflow', 'wandb')


def check(names: Sequence[str]) -> None:
    for name in names:
        if name not in LOGGERS:
            raise unknown('logger', name, LOGGERS)
        require(name, name)


def add(cfg: Config, names: Sequence[str], folder: Path, home: Path) -> None:
    """For the run in ``folder``. Unless the environment names a server, MLflow keeps its store in ``home``."""
    title = folder.relative_to(home.parent).as_posix()
    store = (
        os.environ.get('MLFLOW_TRACKING_URI')
        or f'sqlite:///{home.as_posix().replace("%", "%25").replace("?", "%3F")}/mlflow.db'
    )
    backends: dict[str, dict[str, Any]] = dict(
        tensorboard=dict(type='TensorboardVisBackend'),
        mlflow=dict(
            type='MLflowBackend',
            exp_name=os.environ.get('MLFLOW_EXPERIMENT_NAME', 'mmdet_da'),
            run_name=title,
            tracking_uri=store,
        ),
        wandb=dict(
            type='WandbBackend', init_kwargs=dict(name=title, project=os.environ.get('WANDB_PROJECT', 'mmdet_da'))
        ),
    )
    if 'MLFLOW_TRACKING_URI' not in os.environ:
        backends['mlflow']['artifact_location'] = (home / 'mlflow').as_uri()
    cfg.visualizer.vis_backends = [*cfg.visualizer.vis_backends, *(backends[name] for name in dict.fromkeys(names))]
