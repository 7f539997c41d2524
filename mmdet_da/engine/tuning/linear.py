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
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.rows = max(_SLICE // weight.shape[1] // 64, 1) * 64
        return torch.cat([inputs @ part.bfloat16().T for part in weight.split(ctx.rows)], dim=1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        inputs, weight = ctx.saved_tensors
        to_inputs, to_weight = torch.zeros_like(inputs, dtype=torch.float32), torch.empty_like(weight)
        for columns, part, to_part in zip(
            gradient.split(ctx.rows, 1), weight.split(ctx.rows), to_weight.split(ctx.rows), strict=True
        ):
            to_inputs += columns @ part.bfloat16()
            to_part.copy_(columns.T @ inputs)
        return to_inputs.bfloat16(), to_weight
