"""How much of the backbone's gradient comes of each adapter."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from ..models import Losses
from ..upstream import foreach

_TIMES, _APART = 10, 100  # a measurement takes a backward pass per adapter, so a run has few


def is_due(step: int, steps: int) -> bool:
    interval = min(max(steps // _TIMES, _APART), steps)
    return step % interval == interval * 4 // 5  # late enough for a run of one interval to be past any burn-in


def gradient_shares(model: Any, terms: Losses, scale: float = 1.0) -> Losses:
    """Returns ``<adapter>.gradient_share``: the norm of its loss's gradient over the sum of such norms.

    The detector's losses on true labels count as one more term of that sum. The graph is kept.

    Args:
        scale: Keeps gradients in float16 from underflowing.
    """
    weights = [weight for weight in model.detector.backbone.parameters() if weight.requires_grad]
    losses: dict[str | None, Tensor | float] = defaultdict(float)
    for term, value in terms.items():
        if 'loss' in term and term not in ('loss', 'loss_idle') and value.requires_grad:
            name = term.partition('.')[0]
            losses[name if name in model.adapters else None] += value * scale
    # A layer that recomputes its activations allows only one backward pass.
    if not (weights and any(losses)) or any(getattr(part, 'with_cp', False) for part in model.modules()):
        return {}
    norms = {}
    for owner, loss in losses.items():
        gradients = torch.autograd.grad(loss, weights, retain_graph=True, allow_unused=True)  # type: ignore[arg-type]
        reached = [gradient for gradient in gradients if gradient is not None] or [weights[0].new_zeros(1)]
        norms[owner] = torch.stack(foreach.norm(reached)).norm()
    total = torch.stack(list(norms.values())).sum()
    return {f'{name}.gradient_share': (norm / total).nan_to_num(0) for name, norm in norms.items() if name}
