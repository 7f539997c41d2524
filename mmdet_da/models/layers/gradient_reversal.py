"""Gradient reversal (Ganin and Lempitsky, 2015)."""

from typing import Any

import torch
from torch import Tensor


class _ScaleGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, factor: float) -> Tensor:
        ctx.factor = factor
        return values.view_as(values)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * ctx.factor, None


def reverse_gradient(values: Tensor, strength: float = 1.0) -> Tensor:
    """The identity, whose gradient is multiplied by ``-strength``."""
    return _ScaleGradient.apply(values, -strength)
