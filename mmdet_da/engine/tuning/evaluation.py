"""Validation and testing on the tuned path."""

from typing import Any

import torch
from mmdet.registry import LOOPS
from mmengine.runner import Runner, TestLoop, ValLoop

from .model import computing_in, tune


class _Tuned:
    """It follows the config's ``optim_wrapper.tuned`` and ``optim_wrapper.precision``, as training does."""

    mode: str
    runner: Runner
    evaluator: Any

    def run(self) -> dict[str, Any]:
        settings, model = self.runner.cfg.get('optim_wrapper') or {}, self.runner.model
        inner = getattr(model, 'module', model)
        precision = tune(inner, settings.get('precision')) if settings.get('tuned', True) else 'float32'
        with computing_in(precision, model):  # around the whole loop, so that each weight is converted once
            return super().run()  # type: ignore[misc]

    @torch.no_grad()
    def run_iter(self, idx: int, data_batch: Any) -> None:
        """mmengine's own would switch autocast off."""
        self.runner.call_hook(f'before_{self.mode}_iter', batch_idx=idx, data_batch=data_batch)
        outputs = getattr(self.runner.model, f'{self.mode}_step')(data_batch)
        self.evaluator.process(data_samples=outputs, data_batch=data_batch)
        self.runner.call_hook(f'after_{self.mode}_iter', batch_idx=idx, data_batch=data_batch, outputs=outputs)


@LOOPS.register_module()
class TunedValLoop(_Tuned, ValLoop):
    mode = 'val'


@LOOPS.register_module()
class TunedTestLoop(_Tuned, TestLoop):
    mode = 'test'
