"""Checkpoints that are whole, hold only finite weights, and load without running pickled code."""

import glob
import re
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import HOOKS
from mmengine.dist import is_main_process
from mmengine.hooks import CheckpointHook, Hook
from mmengine.logging import HistoryBuffer
from mmengine.runner import Runner

from ...errors import Diverged
from ...files import PARTIAL, replacing, write_text
from ...formats import CHECKPOINT
from ..identity import identity

_HISTORY = 1000  # values kept of each logged figure, for the logger's moving averages


@HOOKS.register_module()
class AtomicCheckpointHook(CheckpointHook):
    """mmengine's hook writes in place, and deletes the oldest checkpoint first. This one needs a local folder."""

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict[str, Any]) -> None:
        path = Path(self.out_dir, self.filename_tmpl.format(step))
        self.last_ckpt = str(path)
        runner.message_hub.update_info('last_ckpt', self.last_ckpt)
        if not is_main_process():
            return
        parts = dict(save_optimizer=self.save_optimizer, save_param_scheduler=self.save_param_scheduler)
        with replacing(path) as partial:
            runner.save_checkpoint(self.out_dir, partial.name, meta=meta, by_epoch=self.by_epoch, **parts)
        write_text(Path(runner.work_dir, 'last_checkpoint'), self.last_ckpt)
        self._remove_old(step)

    def _remove_old(self, step: int) -> None:
        """By what is in the folder, which a killed run may have left in any state."""
        before, after = re.split(r'\{.*?\}', self.filename_tmpl)
        pattern, folder = f'{glob.escape(before)}*{glob.escape(after)}', Path(self.out_dir)
        numbers = {path: path.name.removeprefix(before).removesuffix(after) for path in folder.glob(pattern)}
        steps = {int(number): path for path, number in numbers.items() if number.isdecimal() and int(number) <= step}
        surplus = [steps[old] for old in sorted(steps)[: -self.max_keep_ckpts]] if self.max_keep_ckpts > 0 else []
        for path in (*surplus, *folder.glob(pattern + PARTIAL)):
            path.unlink()


class PlainCheckpointHook(Hook):
    """Stores only tensors and built-in values, so that ``torch.load(weights_only=True)`` reads the checkpoint."""

    priority = 'LOWEST'

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        if broken := next((key for key, value in checkpoint['state_dict'].items() if not value.isfinite().all()), None):
            raise Diverged(f'Training diverged by step {checkpoint["meta"]["iter"]}: not finite: the weight {broken}.')
        hub = checkpoint['message_hub']
        hub['log_scalars'] = {key: [part[-_HISTORY:] for part in log.data] for key, log in hub['log_scalars'].items()}
        checkpoint['meta'].update(format_version=CHECKPOINT, run=identity(runner.cfg))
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
