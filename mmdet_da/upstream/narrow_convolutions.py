"""oneDNN gets the backward pass of two kinds of strided convolution wrong, in torch 2.1.2 and 2.14.1 on AVX-512.

In float32 and channels-last, a 1×1 kernel with fewer input channels than a vector holds corrupts memory. In bfloat16, a
3×3 kernel on a map one position wide leaves garbage in the weights' gradient.
"""

from torch import Tensor, nn

_VECTOR = 16


def _strided(model: nn.Module, kernel: int) -> list[nn.Conv2d]:
    convolutions = (layer for layer in model.modules() if isinstance(layer, nn.Conv2d))
    return [layer for layer in convolutions if layer.kernel_size == (kernel, kernel) and layer.stride != (1, 1)]


def breaks_in_channels_last(model: nn.Module) -> bool:
    return any(layer.in_channels < _VECTOR for layer in _strided(model, 1))


def _widen(layer: nn.Module, args: tuple[Tensor]) -> Tensor | None:
    # The column of zeros is what the kernel saw there as padding, and the stride leaves the output as it was.
    return nn.functional.pad(args[0], (0, 1)) if args[0].shape[-1] == 1 else None


def widen_single_columns(model: nn.Module) -> None:
    for layer in _strided(model, 3):
        layer.register_forward_pre_hook(_widen)
