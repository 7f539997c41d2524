"""RoIAlign as a sparse weighted sum. On a CPU, torchvision's takes a large share of a step, most of it backward.

Shapes: R regions of P × P bins, on N maps of H × W positions and C channels.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag


class SparseRoIAlign(nn.Module):
    """Does what ``stock``, an mmcv ``RoIAlign`` that averages with ``aligned=True``, does."""

    def __init__(self, stock: nn.Module) -> None:
        super().__init__()
        self.output_size: tuple[int, int]
        self.spatial_scale: float
        self.sampling_ratio: int
        for setting in ('output_size', 'spatial_scale', 'sampling_ratio'):
            setattr(self, setting, getattr(stock, setting))

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        """(R, C, P, P)"""
        _, channels, height, width = features.shape
        if not len(rois):
            return features.sum() * features.new_zeros(0, channels, *self.output_size)
        x1, y1, x2, y2 = (rois[:, 1:].detach() * self.spatial_scale - 0.5).unbind(1)
        rows, row_weights = self._axis(y1, y2, height, self.output_size[0])
        columns, column_weights = self._axis(x1, x2, width, self.output_size[1])
        rows += rois[:, :1, None].long() * height

        # Bilinear weights are a product of one per axis. Each bin keeps those of its own that are not zero.
        weights = (row_weights[:, :, None, :, None] * column_weights[:, None, :, None, :]).flatten()
        indices = (rows[:, :, None, :, None] * width + columns[:, None, :, None, :]).flatten()
        counts = row_weights.count_nonzero(2)[:, :, None] * column_weights.count_nonzero(2)[:, None]
        kept = weights.nonzero()[:, 0]
        table = features.permute(0, 2, 3, 1).reshape(-1, channels)
        pooled = _SparseProduct.apply(table, indices[kept], weights[kept], counts.flatten())
        return pooled.view(len(rois), *self.output_size, channels).permute(0, 3, 1, 2)

    def _axis(self, start: Tensor, end: Tensor, size: int, bins: int) -> tuple[Tensor, Tensor]:
        """Along one axis, the K positions that each bin reads and their weights: (R, P, K) each."""
        extent = ((end - start) / bins).nan_to_num(0, 0, 0)[:, None, None]
        samples = extent.ceil() if self.sampling_ratio <= 0 else torch.full_like(extent, self.sampling_ratio)
        steps = torch.arange(max(int(samples.max()), 1))
        points = start[:, None, None] + extent * (torch.arange(bins)[:, None] + (steps + 0.5) / samples.clamp(min=1))
        share = ((steps < samples) & (points >= -1) & (points <= size)) / samples.clamp(min=1)
        points = points.nan_to_num(0).clamp(0, size - 1)
        indices = points.amin(2, keepdim=True).long() + torch.arange(int(extent.abs().max()) + 3)
        weights = ((1 - (points[..., None] - indices[:, :, None]).abs()).clamp(min=0) * share[..., None]).sum(2)
        return indices.clamp(max=size - 1), weights * (weights > 1e-12)


class _SparseProduct(torch.autograd.Function):
    """Row i of the result is the weighted sum of the next ``counts[i]`` of the table's rows ``indices``.

    The gradient is the same kind of sum, and ``embedding_bag`` is much quicker forward than backward.
    """

    @staticmethod
    def forward(ctx: Any, table: Tensor, indices: Tensor, weights: Tensor, counts: Tensor) -> Tensor:
        ctx.save_for_backward(indices, weights, counts)
        ctx.rows = len(table)
        return _sums(table, indices, weights, counts)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        indices, weights, counts = ctx.saved_tensors
        order, readers = indices.int().argsort(stable=True), torch.repeat_interleave(counts)
        return _sums(gradient, readers[order], weights[order], indices.bincount(minlength=ctx.rows)), None, None, None


def _sums(table: Tensor, indices: Tensor, weights: Tensor, counts: Tensor) -> Tensor:
    starts = counts.cumsum(0) - counts
    return embedding_bag(indices, table.detach().contiguous(), starts, mode='sum', per_sample_weights=weights)
