"""mmengine's Runner writes its config over any file of that name, and prints a traceback when its log cannot grow."""

import logging
import sys
from functools import partial
from typing import Any

from mmdet.registry import RUNNERS
from mmengine.config import Config
from mmengine.runner import Runner


def build_runner(cfg: Config) -> Runner:
    """A runner that leaves the storing of its config to the caller, and stops at a log that cannot be written."""
    kind = RUNNERS.get(cfg.pop('runner_type')) if 'runner_type' in cfg else Runner
    without_dump: Any = type(kind.__name__, (kind,), dict(dump_config=lambda self: None))
    runner = without_dump.from_cfg(cfg)
    for handler in runner.logger.handlers:
        if isinstance(handler, logging.FileHandler):
            vars(handler)['handleError'] = partial(_raise_with_name, handler)
    return runner


def _raise_with_name(handler: logging.FileHandler, record: logging.LogRecord) -> None:
    error = sys.exc_info()[1]
    if isinstance(error, OSError):
        raise OSError(error.errno, error.strerror, handler.baseFilename) from None
    logging.FileHandler.handleError(handler, record)
