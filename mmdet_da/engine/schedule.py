"""How hard adaptation pushes at each step."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ..errors import InputError, unknown
from ..models import Strength

_SHAPES: dict[str, Callable[[float], float]] = {
    'constant': lambda progress: 1.0,
    'linear': lambda progress: progress,
    'dann': lambda progress: 2 / (1 + math.exp(-10 * progress)) - 1,  # Ganin and Lempitsky, 2015
}


@dataclass(frozen=True)
class Ramp:
    """A factor that rises from ``start`` to ``end`` over the share ``length`` of the steps after burn-in."""

    shape: str = 'constant'
    start: float = 0.0
    end: float = 1.0
    length: float = 1.0

    def __post_init__(self) -> None:
        if self.shape not in _SHAPES:
            raise unknown('ramp', self.shape, _SHAPES)
        if not 0 < self.length <= 1:
            raise InputError(f"A ramp's length is a share of the run, above 0 and at most 1, not {self.length}.")

    def __call__(self, progress: float) -> float:
        return self.start + (self.end - self.start) * _SHAPES[self.shape](min(progress / self.length, 1.0))


@dataclass(frozen=True)
class Schedule:
    """Burn-in on the source alone, then a ramp for the reversal and one for each named adapter's loss weight."""

    steps: int
    burn_in: int
    reversal: Ramp
    weights: Mapping[str, Ramp]

    def __post_init__(self) -> None:
        if not 0 <= self.burn_in < self.steps:
            raise InputError(f'A burn-in of {self.burn_in} steps leaves no room to adapt in a run of {self.steps}.')

    def __call__(self, step: int) -> Strength:
        if step < self.burn_in:
            return Strength(adapting=False, reversal=0.0)
        progress = (step - self.burn_in) / (self.steps - self.burn_in)
        return Strength(True, self.reversal(progress), {name: ramp(progress) for name, ramp in self.weights.items()})
