"""One look per step at whether training may go on, on which all ranks agree."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch
from mmengine.dist import all_gather_object, all_reduce
from torch import Tensor

from ..errors import Diverged


def examine(
    passes: Sequence[Mapping[str, Tensor]], gradients: list[Tensor], signal: int, step: int
) -> tuple[dict[str, float], int]:
    """The terms' means over a step's passes, and a signal that any rank has received. One transfer from the device.

    Raises:
        Diverged: On every rank, if a loss or a gradient of one of them is not finite.
    """
    by_name = defaultdict(list)
    for terms in passes:
        for name, value in terms.items():
            by_name[name].append(value.detach().float())
    means = [values[0] if len(values) == 1 else torch.stack(values).mean() for values in by_name.values()]
    checked = torch.stack([*by_name['loss'], *(torch._foreach_norm(gradients) if gradients else ())])
    verdicts = torch.stack([(~checked.isfinite()).any().float(), checked.new_full((), signal)])
    all_reduce(verdicts, 'max')
    *values, diverged, received = torch.cat([torch.stack(means), verdicts]).tolist()
    logged = dict(zip(by_name, values, strict=True))
    if diverged:
        own = [name for name, value in logged.items() if 'loss' in name and not math.isfinite(value)]
        names = dict.fromkeys(name for names in all_gather_object(own) for name in names if name != 'loss')
        raise Diverged(f'Training diverged at step {step}: not finite: {", ".join(names) or "the gradient"}.')
    return logged, int(received)
