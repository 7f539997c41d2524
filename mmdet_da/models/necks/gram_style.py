"""SSA-DA's depthwise style alignment."""

from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from ..features import FeatureMap
from .discriminator import DomainDiscriminator, bounded_classifier


@MODELS.register_module()
class GramStyleDiscriminatorNeck(DomainDiscriminator):
    """SSA-DA, Eq. 1–5: three fully connected layers tell the domains apart by a feature map's Gram matrix.

    The matrix is symmetric, so they read its upper triangle.

    Args:
        gamma: The paper's γ.
        hidden: The widths of the first two layers.
        max_channels: A wider tap is first reduced to this many channels by a 1×1 convolution.
    """

    triangle: Tensor

    def __init__(
        self, *, gamma: float = 5.0, hidden: tuple[int, int] = (64, 64), max_channels: int = 512, **discriminator: Any
    ) -> None:
        super().__init__(gamma=gamma, **discriminator)
        channels = min(self.in_channels, max_channels)
        self.reduce = (
            nn.Conv2d(self.in_channels, channels, 1, bias=False) if channels < self.in_channels else nn.Identity()
        )
        rows, columns = torch.triu_indices(channels, channels)
        self.register_buffer('triangle', rows * channels + columns, persistent=False)
        self.classifier = bounded_classifier(len(self.triangle), *hidden)

    def style(self, feature: FeatureMap) -> Tensor:
        """The paper's g: (N, C (C + 1) / 2)."""
        return feature.with_values(self.reduce(feature.values)).gram().flatten(1).index_select(1, self.triangle)

    def logits(self, feature: FeatureMap) -> Tensor:
        return self.classifier(self.style(feature))
