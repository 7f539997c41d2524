"""What an adapter sees at a tap, and statistics of it that never count padding.

Shapes: N images, C channels, H × W positions, R regions of interest. Statistics are float32 or wider.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

Size = tuple[int, int]


def widen(values: Tensor) -> Tensor:
    """Half precision becomes float32; float64 stays."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def rounded_up(length: int, divisor: int) -> int:
    """The quotient, with no negative number on the way: ONNX would round that towards zero."""
    return (length + divisor - 1) // divisor


@dataclass(frozen=True)
class FeatureMap:
    """A padded batch of feature maps."""

    values: Tensor
    """(N, C, H, W)"""
    sizes: tuple[Size, ...]
    """Each image's height and width in positions, from the top left. The rest is padding."""
    stride: int = 1
    """Input pixels per position."""

    def with_values(self, values: Tensor, stride: int = 1) -> 'FeatureMap':
        """The same images after a layer of the given stride."""
        sizes = tuple((rounded_up(height, stride), rounded_up(width, stride)) for height, width in self.sizes)
        return FeatureMap(values, sizes, self.stride * stride)

    def joined(self, others: Sequence['FeatureMap']) -> 'FeatureMap':
        """One batch of this and the others, padded to the largest."""
        batches = [own.values for own in (self, *others)]
        height, width = (max(values.shape[axis] for values in batches) for axis in (2, 3))
        padded = [pad(values, (0, width - values.shape[3], 0, height - values.shape[2])) for values in batches]
        return FeatureMap(torch.cat(padded), tuple(size for own in (self, *others) for size in own.sizes), self.stride)

    def cropped(self, image: int) -> Tensor:
        """One image's values without their padding: (C, H, W)."""
        height, width = self.sizes[image]
        return self.values[image, :, :height, :width]

    @cached_property
    def valid(self) -> Tensor:
        """(N, 1, H, W), true inside the images."""
        if torch.jit.is_tracing():  # where the sizes are tensors, and there is one image
            rows, columns = (
                torch.arange(side) < own for side, own in zip(self.values.shape[2:], *self.sizes, strict=True)
            )
            return (rows[:, None] & columns)[None, None]
        valid = torch.zeros_like(self.values[:, :1], dtype=torch.bool, memory_format=torch.contiguous_format)
        for mask, (height, width) in zip(valid, self.sizes, strict=True):
            mask[:, :height, :width] = True
        return valid

    @property
    def area(self) -> Tensor:
        """(N, 1), the number of valid positions."""
        return self.valid.sum((2, 3))

    def masked(self) -> Tensor:
        """The values with zeros for padding, which is what a convolution sees beyond an image's edge."""
        if not torch.jit.is_tracing() and all(size == self.values.shape[2:] for size in self.sizes):
            return self.values
        return torch.where(self.valid, self.values, self.values.new_zeros(()))

    def mean(self) -> Tensor:
        """(N, C)"""
        return widen(self.masked()).sum((2, 3)) / self.area

    def moments(self, eps: float = 1e-5) -> tuple[Tensor, Tensor]:
        """Each channel's mean and standard deviation, (N, C) each. ``eps`` keeps a dead channel's gradient finite."""
        wide = self.with_values(widen(self.values))
        mean = wide.mean()
        variance = self.with_values((wide.values - mean[..., None, None]).square()).mean()
        return mean, (variance + eps).sqrt()

    def standardised(self, together: bool = False) -> Tensor:
        """The values with each image's own mean and deviation taken out: of each channel, or of all ``together``."""
        mean, deviation = self.moments()
        if together:
            deviation = (deviation.square().mean(1, keepdim=True) + mean.var(1, correction=0, keepdim=True)).sqrt()
            mean = mean.mean(1, keepdim=True)
        return (self.values - mean[..., None, None]) / deviation[..., None, None]

    def gram(self) -> Tensor:
        """SSA-DA, Eq. 1, divided by the number of valid positions: (N, C, C)."""
        positions = self.masked().permute(0, 2, 3, 1).flatten(1, 2)
        return _Gram.apply(positions) / self.area[..., None]


class _Gram(torch.autograd.Function):
    """FᵀF in float32 for F of shape (N, H·W, C). Symmetry halves the backward pass, which runs in F's own type."""

    @staticmethod
    def forward(ctx: Any, positions: Tensor) -> Tensor:
        ctx.save_for_backward(positions)
        with torch.autocast(positions.device.type, enabled=False):
            if positions.is_cpu and positions.dtype == torch.bfloat16:
                # Twice as quick there. Each part is summed in float32 and rounded once, and the roundings average out.
                return torch.stack([part.mT @ part for part in positions.chunk(16, 1)]).sum(0, dtype=torch.float32)
            wide = widen(positions)
            return wide.mT @ wide

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        (positions,) = ctx.saved_tensors
        return positions @ (gradient + gradient.mT).to(positions.dtype)


@dataclass(frozen=True)
class RoIFeatures:
    """What the box classifier reads."""

    values: Tensor
    """(R, C)"""
    rois: Tensor
    """(R, 5): the image's index in its batch, then x1, y1, x2, y2 in input pixels."""
    batch_size: int = 1

    def with_values(self, values: Tensor) -> 'RoIFeatures':
        return RoIFeatures(values, self.rois, self.batch_size)

    def joined(self, others: Sequence['RoIFeatures']) -> 'RoIFeatures':
        """One batch of this and the others."""
        rois, images = [], 0
        for own in (self, *others):
            rois.append(torch.cat([own.rois[:, :1] + images, own.rois[:, 1:]], 1))
            images += own.batch_size
        return RoIFeatures(torch.cat([own.values for own in (self, *others)]), torch.cat(rois), images)

    @property
    def images(self) -> Tensor:
        """(R,)"""
        return self.rois[:, 0].long()
