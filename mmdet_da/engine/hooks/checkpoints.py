"""Checkpoints that are whole, hold only finite weights, load without running pickled code, and fit their run."""

import glob
import inspect
import re
from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS
from mmengine.dist import is_main_process
from mmengine.hooks import CheckpointHook, Hook
from mmengine.logging import HistoryBuffer
from mmengine.runner import Runner

from ...checkpoints import classes_of, say_if_unfinished, starting_weights
from ...config_tree import nodes, plain
from ...errors import Diverged, InputError, say, unknown
from ...files import PARTIAL, replacing, write_text
from ...formats import CHECKPOINT
from ...upstream.private import SavingHook
from ..resuming import identity, prepare_resume
from ..wrapped import unwrapped

_HISTORY = 1000  # values kept of each logged figure, for the logger's moving averages


@HOOKS.register_module()
class AtomicCheckpointHook(SavingHook):
    """mmengine's hook writes in place, and deletes the oldest checkpoint first. This one needs a local folder.

    ``save_best`` may name a score by its ending, as ``coco/ap50`` does ``teacher/coco/ap50``.
    """

    def __init__(self, **options: Any) -> None:
        options.setdefault('greater_keys', ('ap', 'ar@', 'acc', 'iou'))
        super().__init__(**options)
        for option in self.args:  # mmengine keeps what it does not know, and never reads it
            raise unknown('option of the checkpoint hook', option, inspect.signature(CheckpointHook).parameters)

    def before_train(self, runner: Runner) -> None:
        # A resumed run may have been moved or copied, and its checkpoints are those in this folder.
        hub = runner.message_hub
        for key, path in list(hub.runtime_info.items()):
            if key.startswith(('best_ckpt', 'last_ckpt')) and path and self.out_dir is None:
                hub.update_info(key, str(Path(runner.work_dir, Path(path).name)))
        super().before_train(runner)
        if self.save_best and runner.val_loop is None:
            raise InputError('save_best needs a validation set, and this run has none.')
        if {node['type'] for node in nodes(runner.cfg.get('val_evaluator')) if 'type' in node} == {'AP50Metric'}:
            for key in self.save_best or ():
                if key != 'auto' and 'ap50' not in key.split('/'):
                    raise InputError(f'AP50Metric has no score {key!r}. Give save_best=auto, or ap50.')

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        named = dict(metrics)
        for key in self.key_indicators if self.save_best and metrics else ():
            scores = [score for own, score in metrics.items() if f'/{own}'.endswith(f'/{key}')]
            if key != 'auto' and not scores:
                raise unknown('score for save_best', key, metrics)
            named.update({key: scores[0]} if scores else {})
        super().after_val_epoch(runner, named)

    def save(self, runner: Runner, step: int, meta: dict[str, Any]) -> None:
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
    """Stores only tensors and built-in values, and checks a checkpoint that a run resumes or starts from."""

    priority = 'LOWEST'

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        if broken := next((key for key, value in checkpoint['state_dict'].items() if not value.isfinite().all()), None):
            raise Diverged(f'Training diverged by step {checkpoint["meta"]["iter"]}: not finite: the weight {broken}.')
        hub, (_, scored) = checkpoint['message_hub'], unwrapped(runner.model).deploy()
        hub['log_scalars'] = {key: [part[-_HISTORY:] for part in log.data] for key, log in hub['log_scalars'].items()}
        checkpoint['meta'].update(format_version=CHECKPOINT, run=identity(runner), scored=scored)
        for key in checkpoint.keys() - {'state_dict'}:
            checkpoint[key] = plain(checkpoint[key])

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        path = runner.cfg.get('load_from') or runner.work_dir
        if not runner.cfg.get('resume'):
            self._start_from(runner, checkpoint, path)
            return
        prepare_resume(runner, checkpoint, path)
        if 'format_version' in checkpoint['meta']:
            hub = checkpoint['message_hub']
            hub['log_scalars'] = {key: HistoryBuffer(*parts) for key, parts in hub['log_scalars'].items()}

    def _start_from(self, runner: Runner, checkpoint: dict[str, Any], path: str) -> None:
        say_if_unfinished(checkpoint, path)
        trained, classes = classes_of(checkpoint), list(runner.train_dataloader.dataset.metainfo['classes'])
        if trained != classes and sorted(trained) == sorted(classes):
            say(f'{path} has its classes in the order {trained}, so its head starts with them mixed up.')
        checkpoint['state_dict'] = starting_weights(checkpoint, unwrapped(runner.model), path)
