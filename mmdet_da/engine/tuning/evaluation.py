"""Validation and testing on the tuned path."""

from typing import Any

import torch
from mmdet.registry import LOOPS
from mmengine.runner import Runner, TestLoop, ValLoop

from .batching import Loaded, are_enough, together
from .model import computing_in, tune


class _Tuned:
    """It follows the config's ``optim_wrapper.tuned`` and ``optim_wrapper.precision``, as training does."""

    mode: str
    runner: Runner
    dataloader: Any
    evaluator: Any

    def run(self) -> dict[str, Any]:
        settings, model = self.runner.cfg.get('optim_wrapper') or {}, self.runner.model
        inner = getattr(model, 'module', model)
        self.tuned = settings.get('tuned', True)
        self.waiting: list[Loaded] = []
        precision = tune(inner, settings.get('precision')) if self.tuned else 'float32'
        with computing_in(precision, model):  # around the whole loop, so that each weight is converted once
            return super().run()  # type: ignore[misc]

    @torch.no_grad()
    def run_iter(self, idx: int, data_batch: Any) -> None:
        """Small images wait for the next few. mmengine's own method would also switch autocast off."""
        self.runner.call_hook(f'before_{self.mode}_iter', batch_idx=idx, data_batch=data_batch)
        self.waiting.append(data_batch)
        if self.tuned and idx + 1 < len(self.dataloader) and not are_enough(self.waiting):
            return
        batches, self.waiting, model = self.waiting, [], self.runner.model
        results = together(getattr(model, f'{self.mode}_step'), batches, getattr(model, 'module', model))
        for place, (batch, outputs) in enumerate(zip(batches, results, strict=True), idx + 1 - len(batches)):
            self.evaluator.process(data_samples=outputs, data_batch=batch)
            self.runner.call_hook(f'after_{self.mode}_iter', batch_idx=place, data_batch=batch, outputs=outputs)


@LOOPS.register_module()
class TunedValLoop(_Tuned, ValLoop):
    mode = 'val'


@LOOPS.register_module()
class TunedTestLoop(_Tuned, TestLoop):
    mode = 'test'
