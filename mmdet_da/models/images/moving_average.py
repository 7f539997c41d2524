"""An exponential moving average of the model that is being trained."""

from typing import Any

import torch
from mmdet.registry import MODELS
from torch import nn

from ...errors import InputError
from ..adapter import ImageAdapter


@MODELS.register_module()
class MovingAverage(ImageAdapter):
    """Keeps an average of the model's weights and buffers, which is what predicts and what is exported.

    Args:
        memory: The steps that it averages over; below 1, a share of the run. The momentum is 1 - 1 / steps.
        predicts: False to score and export the student instead.
    """

    needs_target = False
    role = 'average'

    def __init__(self, *, memory: float = 0.04, predicts: bool = True, **adapter: Any) -> None:
        super().__init__(**adapter)
        if memory <= 0:
            raise InputError(f'The memory of an average is a number of steps or a share of the run, not {memory}.')
        self.memory, self.predicts = memory, predicts
        self.model: Any = None
        """A copy of the rest of the ``DomainAdaptiveDetector``, which supplies it."""

    def train(self, mode: bool = True) -> 'MovingAverage':
        return super().train(False)

    def rate(self, steps: int) -> float:
        return 1 / max(self.memory * steps if self.memory < 1 else self.memory, 1)

    def follow(self, student: nn.Module, done: int, steps: int, burn_in: int) -> None:
        """Called before the first step and after each optimiser step, with the number ``done``."""
        own, theirs = self.model.state_dict(), student.state_dict()
        # A young average forgets faster, so that the untrained weights leave it soon.
        _blend(list(own.values()), [theirs[key] for key in own], max(self.rate(steps), 10 / (10 + done)))
        if done == burn_in:  # the student goes on from the average, which is the better model
            _blend([theirs[key] for key in own], list(own.values()), 1.0)


def _blend(tensors: list[torch.Tensor], goals: list[torch.Tensor], rate: float) -> None:
    """Counters, which cannot be blended, are copied."""
    for is_blended in (True, False):
        places = [n for n, tensor in enumerate(tensors) if (rate < 1 and tensor.is_floating_point()) == is_blended]
        own, theirs = [tensors[n] for n in places], [goals[n] for n in places]
        if places and is_blended:
            torch._foreach_lerp_(own, theirs, rate)
        elif places:
            torch._foreach_copy_(own, theirs)
