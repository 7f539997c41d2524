"""An exponential moving average (EMA) of the model that is being trained."""

from copy import deepcopy
from typing import Any

import torch
from mmdet.registry import MODELS

from ..errors import InputError
from ..upstream import foreach
from .adapter import ImageAdapter, Progress


@MODELS.register_module()
class MovingAverage(ImageAdapter):
    """Keeps an EMA of the model's weights and buffers, which is what predicts and what is exported.

    Args:
        memory: The steps that it averages over; below 1, a share of the run. The momentum is 1 - 1 / steps.
        predicts: False to score and export the student instead.
    """

    needs_target, waits = False, True
    role = 'average'

    def __init__(self, *, memory: float = 0.04, predicts: bool = True, **adapter: Any) -> None:
        super().__init__(**adapter)
        if memory <= 0:
            raise InputError(f'The memory of an average is a number of steps or a share of the run, not {memory}.')
        self.memory, self.predicts = memory, predicts
        self.model: Any = None
        """A copy of the ``DomainAdaptiveDetector``, without this adapter."""

    def bind(self, model: Any) -> None:
        names = [name for name, adapter in model.adapters.items() if isinstance(adapter, MovingAverage)]
        if len(names) > 1:
            raise InputError(f'A model has one moving average or teacher at most, not {" and ".join(names)}.')
        twin = deepcopy(model).requires_grad_(False).eval()
        del twin.adapters[names[0]]
        self.model = twin

    def train(self, mode: bool = True) -> 'MovingAverage':
        return super().train(False)

    def ema_rate(self, steps: int) -> float:
        """One minus the momentum, in a run of this length."""
        return 1 / max(self.memory * steps if self.memory < 1 else self.memory, 1)

    def update(self, model: Any, progress: Progress) -> None:
        ema, student = self.model.state_dict(), model.state_dict()
        averaged, trained = list(ema.values()), [student[key] for key in ema]
        # A young average forgets faster, so that the untrained weights leave it soon.
        _blend(averaged, trained, max(self.ema_rate(progress.steps), 10 / (10 + progress.done)))
        if progress.done == progress.burn_in:  # the student goes on from the average, which is the better model
            _blend(trained, averaged, 1.0)

    def deploy(self, model: Any) -> tuple[Any, str]:
        return (self.model, self.role) if self.predicts else (model, 'student')


def _blend(tensors: list[torch.Tensor], goals: list[torch.Tensor], rate: float) -> None:
    """Moves each tensor that share of the way to its goal. Counters, which cannot be blended, are copied."""
    blended = [index for index, tensor in enumerate(tensors) if rate < 1 and tensor.is_floating_point()]
    if blended:
        foreach.lerp_([tensors[index] for index in blended], [goals[index] for index in blended], rate)
    if copied := sorted(set(range(len(tensors))).difference(blended)):
        foreach.copy_([tensors[index] for index in copied], [goals[index] for index in copied])
