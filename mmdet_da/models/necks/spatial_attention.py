"""SSA-DA's spatial attention alignment."""

import math
from types import MappingProxyType
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from ..adapter import FeatureMaps
from ..features import FeatureMap, widen
from ..step import Step
from .discriminator import DomainDiscriminator, bounded_classifier


@MODELS.register_module()
class SpatialAttentionNeck(DomainDiscriminator):
    """SSA-DA, Eq. 6–10: a learnt gate φ weighs each position. φ ⊗ Z flows on, and a discriminator judges it.

    The gate is CBAM's: channel mean and maximum, a 7×7 convolution, a sigmoid. The discriminator is a convolution, the
    mean over the image and two fully connected layers.

    Args:
        gamma: The paper's ε.
        hidden: The discriminator's width; 0 for the gate alone, which can only predict.
        initial_gate: The value of φ everywhere at the start. Near 1, so that pretrained features pass as they are.
    """

    order = 1
    at_inference = True
    when_exported = MappingProxyType(dict(hidden=0))

    def __init__(
        self, *, gamma: float = 5.0, hidden: int = 128, initial_gate: float = 0.95, **discriminator: Any
    ) -> None:
        super().__init__(gamma=gamma, **discriminator)
        self.gate = nn.Conv2d(2, 1, 7, padding=3)
        for name, parameter in self.gate.named_parameters():
            nn.init.constant_(parameter, math.log(initial_gate / (1 - initial_gate)) if name == 'bias' else 0)
        if not hidden:
            return
        self.conv = nn.Sequential(nn.Conv2d(self.in_channels, hidden, 3, stride=2, padding=1), nn.LeakyReLU(0.2))
        self.classifier = bounded_classifier(hidden, hidden)

    def attention(self, feature: FeatureMap) -> Tensor:
        """φ: (N, 1, H, W)."""
        values = feature.values
        summary = widen(torch.cat([values.mean(1, keepdim=True), values.max(1, keepdim=True).values], dim=1))
        with torch.autocast(values.device.type, enabled=False):
            return self.gate(feature.with_values(summary).masked()).sigmoid()

    def forward(self, feature: FeatureMap) -> FeatureMap:
        """φ ⊗ Z."""
        return feature.with_values(feature.values * self.attention(feature).to(feature.values.dtype))

    def visit(self, features: FeatureMaps, step: Step) -> FeatureMaps:
        attended = {domain: self(feature) for domain, feature in features.items()}
        step.maps[self].update(attended)
        step.notes[self] = features
        return attended

    def heat_map(self, step: Step) -> FeatureMap:
        (feature,) = step.notes[self].values()
        return feature.with_values(self.attention(feature))

    def logits(self, feature: FeatureMap) -> Tensor:
        return self.classifier(feature.with_values(self.conv(feature.masked()), stride=2).mean())
