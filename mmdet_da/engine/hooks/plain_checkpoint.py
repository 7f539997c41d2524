"""Checkpoints that load without running pickled code."""

from typing import Any

import numpy as np
from mmengine.hooks import Hook
from mmengine.logging import HistoryBuffer
from mmengine.runner import Runner

FORMAT_VERSION = 1
_HISTORY = 1000  # values kept of each logged figure, for the logger's moving averages


class PlainCheckpointHook(Hook):
    """Stores only tensors and built-in values, so that ``torch.load(weights_only=True)`` reads the checkpoint."""

    priority = 'LOWEST'

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        hub = checkpoint['message_hub']
        hub['log_scalars'] = {key: [part[-_HISTORY:] for part in log.data] for key, log in hub['log_scalars'].items()}
        checkpoint['meta']['format_version'] = FORMAT_VERSION
        for key in checkpoint.keys() - {'state_dict'}:
            checkpoint[key] = _plain(checkpoint[key])

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        if 'format_version' in checkpoint.get('meta', {}) and 'message_hub' in checkpoint:
            hub = checkpoint['message_hub']
            hub['log_scalars'] = {key: HistoryBuffer(*parts) for key, parts in hub['log_scalars'].items()}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_plain(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return str(value) if isinstance(value, str) else value
