"""One look per step at whether training may go on, on which all ranks agree."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from mmengine.dist import all_gather_object, all_reduce
from mmengine.logging import MessageHub
from torch import Tensor

from ..errors import Diverged
from ..upstream import foreach

_MOST_SKIPS = 20  # in a row: the scale has then been halved to well under 1


class Health(NamedTuple):
    figures: dict[str, float]
    """The terms' means over the step's passes."""
    overflowed: bool
    """Whether a gradient is not finite."""
    signal: int
    """A signal that any rank has received, or 0."""


def check_finite(passes: Sequence[Mapping[str, Tensor]], gradients: list[Tensor], signal: int, step: int) -> Health:
    """Reads a step's figures back from the device, in one transfer.

    Raises:
        Diverged: On every rank, if a loss of one of them is not finite.
    """
    by_name = defaultdict(list)
    for terms in passes:
        for name, value in terms.items():
            by_name[name].append(value.detach().float())
    means = [values[0] if len(values) == 1 else torch.stack(values).mean() for values in by_name.values()]
    losses = torch.stack(by_name['loss'])
    norms = torch.stack(foreach.norm(gradients)) if gradients else losses
    verdicts = torch.stack([*((~own.isfinite()).any().float() for own in (losses, norms)), losses.new_full((), signal)])
    all_reduce(verdicts, 'max')
    *values, diverged, overflowed, received = torch.cat([torch.stack(means), verdicts]).tolist()
    figures = dict(zip(by_name, values, strict=True))
    if diverged:
        own = [name for name, value in figures.items() if 'loss' in name and not math.isfinite(value)]
        names = dict.fromkeys(name for names in all_gather_object(own) for name in names if name != 'loss')
        raise Diverged(f'Training diverged at step {step}: not finite: {", ".join(names) or "the loss"}.')
    return Health(figures, bool(overflowed), int(received))


def count_overflow(hub: MessageHub, overflowed: bool, has_scaler: bool, step: int, steps: int) -> None:
    """A float16 scaler overflows now and then by design, and skips that step. Any other overflow stops the run."""
    if overflowed and not has_scaler:
        raise Diverged(f'Training diverged at step {step}: not finite: the gradient.')
    in_a_row = hub.get_info('skips_in_a_row', 0) + 1 if overflowed else 0
    hub.update_info_dict(dict(skips_in_a_row=in_a_row, skipped_steps=hub.get_info('skipped_steps', 0) + overflowed))
    if in_a_row >= min(_MOST_SKIPS, steps):
        raise Diverged(
            f'Training diverged at step {step}: the gradient was not finite in float16 for {in_a_row} steps in a row, '
            'and all were skipped. Try --cfg-options optim_wrapper.precision=float32.'
        )
