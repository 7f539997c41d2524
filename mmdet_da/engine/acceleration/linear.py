"""A wide linear layer in bfloat16 on a CPU, without a second copy of its weights or of their gradient."""

from typing import Any

import torch
from torch import Tensor, nn

_SLICE = 1 << 22  # weights that are converted at a time, and used while the cache still has them


class SlicedLinear(nn.Linear):
    """For layers such as VGG's fc6, whose hundred million weights autocast would convert whole, twice per step."""

    worthwhile = 2 * _SLICE

    def forward(self, input: Tensor) -> Tensor:
        autocast = torch.is_autocast_enabled('cpu') if torch.__version__ >= '2.4' else torch.is_autocast_cpu_enabled()
        # Without gradients, autocast keeps the converted weights from one batch to the next.
        if not (autocast and torch.is_grad_enabled()) or input.ndim != 2:
            return super().forward(input)
        output = _Sliced.apply(input.bfloat16(), self.weight)
        return output if self.bias is None else output + self.bias.bfloat16()


class _Sliced(torch.autograd.Function):
    """Forward by rows of the weight and backward by columns, so that no product is a partial sum."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return torch.cat([inputs @ rows.bfloat16().T for rows in _slices(weight, weight, 0)], dim=1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        inputs, weight = ctx.saved_tensors
        to_inputs, to_weight = torch.empty_like(inputs), torch.empty_like(weight)
        parts = (_slices(tensor, weight, 1) for tensor in (inputs, weight, to_inputs, to_weight))
        for some_inputs, columns, to_some_inputs, to_columns in zip(*parts, strict=True):
            to_some_inputs.copy_(gradient @ columns.bfloat16())
            to_columns.copy_(gradient.T @ some_inputs)
        return to_inputs, to_weight


def _slices(tensor: Tensor, weight: Tensor, axis: int) -> tuple[Tensor, ...]:
    return tensor.split(max(_SLICE // weight.shape[1 - axis] // 32, 1) * 32, axis)
