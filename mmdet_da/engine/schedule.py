"""When each adapter starts, and how hard it pushes at each step."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ..errors import InputError, unknown
from ..models import Adapter, Phase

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
    """Each adapter's burn-in, then a ramp for its reversal and perhaps one for its loss weight. All by its name."""

    steps: int
    burn_ins: Mapping[str, int]
    reversal: Ramp
    weights: Mapping[str, Ramp]

    def __post_init__(self) -> None:
        for burn_in in self.burn_ins.values():
            if not 0 <= burn_in < self.steps:
                raise InputError(f'A burn-in of {burn_in} steps leaves no room to adapt in a run of {self.steps}.')
        for name in self.weights.keys() - self.burn_ins.keys():
            raise unknown('adapter in train_cfg.loss_weights', name, self.burn_ins)

    def __call__(self, step: int) -> dict[str, Phase]:
        return {
            name: self._phase(name, step - burn_in, self.steps - burn_in) for name, burn_in in self.burn_ins.items()
        }

    def _phase(self, name: str, done: int, steps: int) -> Phase:
        if done < 0:
            return Phase(active=False, reversal=0.0)
        return Phase(True, self.reversal(done / steps), self.weights.get(name, Ramp())(done / steps))


def burn_ins(adapters: Mapping[str, Adapter], steps: int, common: float | None) -> dict[str, int]:
    """Each adapter's burn-in in steps: its own, unless there is a ``common`` one, which views do not wait for."""
    given = {name: common if common is not None and own.waits else own.burn_in for name, own in adapters.items()}
    return {name: int(burn_in * steps if burn_in < 1 else burn_in) for name, burn_in in given.items()}
