"""DA-Faster's three terms: image level, instance level, and their consistency."""

from collections.abc import Mapping
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...structures import Domain
from ..adapter import Adapter, Losses, find_adapter
from ..features import FeatureMap, RoIFeatures, widen
from ..layers import reverse_gradient
from ..step import Step
from .discriminator import DomainDiscriminator


def _initialise(layers: nn.Sequential, *deviations: float) -> None:
    trained = [layer for layer in layers if isinstance(layer, nn.Conv2d | nn.Linear)]
    for layer, deviation in zip(trained, deviations, strict=True):
        weight, bias = layer.parameters()
        nn.init.normal_(weight, std=deviation)
        nn.init.zeros_(bias)


@MODELS.register_module()
class ImageDiscriminatorNeck(DomainDiscriminator):
    """A verdict per position from two 1×1 convolutions."""

    def __init__(self, *, hidden: int = 512, **discriminator: Any) -> None:
        super().__init__(**discriminator)
        self.classifier = nn.Sequential(nn.Conv2d(self.in_channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, 1, 1))
        _initialise(self.classifier, 0.001, 0.001)

    def logits(self, feature: FeatureMap) -> FeatureMap:
        return feature.with_values(self.classifier(feature.values))


@MODELS.register_module()
class InstanceDiscriminatorNeck(DomainDiscriminator):
    """A verdict per RoI from three fully connected layers."""

    taps_rois = True

    def __init__(self, *, hidden: int = 1024, dropout: float = 0.5, **discriminator: Any) -> None:
        super().__init__(**discriminator)
        self.classifier = nn.Sequential(
            *(nn.Linear(self.in_channels, hidden), nn.ReLU(), nn.Dropout(dropout)),
            *(nn.Linear(hidden, hidden), nn.ReLU(), nn.Dropout(dropout)),
            nn.Linear(hidden, 1),
        )
        _initialise(self.classifier, 0.01, 0.01, 0.05)

    def logits(self, feature: RoIFeatures) -> Tensor:
        return self.classifier(feature.values)[:, 0]


@MODELS.register_module()
class DomainConsistency(Adapter):
    """The mean distance between each RoI's probability of *source* and the mean of that probability over its image.

    Features and discriminators cooperate on this term: its gradient is not reversed.

    Args:
        image: The name of the ``ImageDiscriminatorNeck``.
        instance: The name of the ``InstanceDiscriminatorNeck``.
        gradient_scale: Multiplies the gradient that reaches the features.
    """

    taps_rois = True

    def __init__(self, *, image: str, instance: str, gradient_scale: float = 0.1, **adapter: Any) -> None:
        super().__init__(**adapter)
        self.names, self.gradient_scale = (image, instance), gradient_scale

    def link(self, adapters: Mapping[str, Adapter], detector: nn.Module) -> None:
        self.discriminators = (
            find_adapter(self.names[0], ImageDiscriminatorNeck, adapters),
            find_adapter(self.names[1], InstanceDiscriminatorNeck, adapters),
        )

    def loss(self, step: Step) -> Losses:
        distances = torch.cat([self._distances(domain, step) for domain in step.rois])
        return {'loss': distances.sum() / max(len(distances), 1)}

    def _distances(self, domain: Domain, step: Step) -> Tensor:
        image, instance = self.discriminators
        maps, rois = step.maps[image].get(domain) or step.maps[image]['source'], step.rois[domain]
        verdicts = image.logits(maps.with_values(reverse_gradient(maps.values, -self.gradient_scale)))
        of_images = verdicts.with_values(widen(verdicts.values).sigmoid()).mean()[:, 0]
        of_rois = widen(
            instance.logits(rois.with_values(reverse_gradient(rois.values, -self.gradient_scale)))
        ).sigmoid()
        return (of_images.index_select(0, rois.images) - of_rois).abs()
