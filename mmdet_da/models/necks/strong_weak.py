"""The image-level discriminators of SWDA, which HTCN also uses to re-weigh features."""

from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...errors import unknown
from ..adapter import FeatureMaps
from ..features import FeatureMap, widen
from ..losses import entropy, least_squares_domain_loss
from ..step import Step
from .discriminator import DomainDiscriminator


class ContextDiscriminator(DomainDiscriminator):
    """A discriminator whose last hidden layer also describes the image, for ``ContextVectors`` to read.

    Args:
        reweigh: Whether the feature flows on multiplied by ``weight``, as in HTCN.
    """

    context_channels: int

    def __init__(self, *, reweigh: bool = False, **discriminator: Any) -> None:
        super().__init__(**discriminator)
        self.reweigh = self.at_inference = reweigh
        self.order = int(reweigh)

    def read(self, feature: FeatureMap) -> tuple[Any, Tensor]:
        """The logits, and the context: (N, ``context_channels``)."""
        raise NotImplementedError

    def weight(self, logits: Any) -> Tensor:
        """What multiplies the feature: (N, 1, H, W) or (N, 1, 1, 1)."""
        raise NotImplementedError

    def logits(self, feature: FeatureMap) -> Tensor | FeatureMap:
        return self.read(feature)[0]

    def read_detached(self, feature: FeatureMap, step: Step) -> tuple[Any, Tensor]:
        """Reads a feature a second time, so that a gradient reaches the discriminator and not the backbone."""
        key = self, id(feature)
        if key not in step.notes:  # with the feature, whose id would else be free for another
            step.notes[key] = feature, self.read(feature.with_values(feature.values.detach()))
        return step.notes[key][1]

    def visit(self, features: FeatureMaps, step: Step) -> FeatureMaps:
        features = super().visit(features, step)
        if self.reweigh:
            for domain, feature in features.items():
                weight = self.weight(self.read_detached(feature, step)[0]).detach()
                features[domain] = feature.with_values(feature.values * weight.to(feature.values.dtype))
        return features


@MODELS.register_module()
class LocalDiscriminatorNeck(ContextDiscriminator):
    """SWDA's strong local alignment: a verdict per position from 1×1 convolutions, under a least-squares loss.

    With ``reweigh`` it is HTCN's local mask, 2 - H, where H is the verdict's entropy.
    """

    def __init__(self, **discriminator: Any) -> None:
        super().__init__(**discriminator)
        width = self.in_channels
        self.context_channels = width // 2
        self.hidden = nn.Sequential(
            nn.Conv2d(width, width, 1, bias=False),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, self.context_channels, 1, bias=False),
            nn.ReLU(inplace=True),
        )
        self.classifier = nn.Conv2d(self.context_channels, 1, 1, bias=False)

    def read(self, feature: FeatureMap) -> tuple[FeatureMap, Tensor]:
        hidden = feature.with_values(self.hidden(feature.values))
        return feature.with_values(self.classifier(hidden.values)), hidden.mean()

    def criterion(self, margins: Tensor) -> Tensor:
        return least_squares_domain_loss(margins)

    def weight(self, logits: FeatureMap) -> Tensor:
        return 2 - entropy(widen(logits.values))


@MODELS.register_module()
class GlobalDiscriminatorNeck(ContextDiscriminator):
    """SWDA's weak global alignment: a verdict per image from three strided convolutions, under the focal loss.

    With ``reweigh`` it is HTCN's image weight (IWAT-I), 1 + H, where H is the verdict's entropy.

    The published code has batch normalisation and one image per batch. Each image is normalised on its own here, which
    is that model at any batch size.

    Args:
        hidden: The convolutions' widths; by default the published 512, 128, 128, and no wider than the tap.
        norm: ``instance`` normalises each channel, as published. That removes the channel's mean, and on a small map
            leaves nothing to tell the domains by. ``layer`` normalises an image's channels together.
    """

    def __init__(
        self,
        *,
        hidden: tuple[int, ...] | None = None,
        dropout: float = 0.5,
        norm: str = 'instance',
        **discriminator: Any,
    ) -> None:
        super().__init__(**discriminator)
        if norm not in ('instance', 'layer'):
            raise unknown('norm', norm, ('instance', 'layer'))
        hidden = hidden or (min(self.in_channels, 512), 128, 128)
        self.context_channels = hidden[-1]
        inputs = (self.in_channels, *hidden[:-1])
        self.blocks = nn.ModuleList(_Block(*widths, dropout, norm) for widths in zip(inputs, hidden, strict=True))
        self.classifier = nn.Linear(hidden[-1], 1)

    def read(self, feature: FeatureMap) -> tuple[Tensor, Tensor]:
        for block in self.blocks:
            feature = block(feature)
        context = feature.mean()
        return self.classifier(context)[:, 0], context

    def weight(self, logits: Tensor) -> Tensor:
        return 1 + entropy(widen(logits))[:, None, None, None]


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, dropout: float, norm: str) -> None:
        super().__init__()
        self.together = norm == 'layer'
        self.conv = nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False)
        self.scale, self.shift = nn.Parameter(torch.ones(outputs, 1, 1)), nn.Parameter(torch.zeros(outputs, 1, 1))
        self.activation = nn.Sequential(nn.ReLU(), nn.Dropout(dropout))

    def forward(self, feature: FeatureMap) -> FeatureMap:
        feature = feature.with_values(self.conv(feature.masked()), stride=2)
        return feature.with_values(self.activation(feature.standardised(self.together) * self.scale + self.shift))
