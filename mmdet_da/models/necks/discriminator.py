"""What every adversarial adapter shares."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from ...structures import Domain
from ..adapter import Adapter, Losses
from ..features import FeatureMap, widen
from ..layers import reverse_gradient
from ..losses import focal_domain_loss
from ..step import Step


class DomainDiscriminator(Adapter):
    """Learns to tell the domains apart, while its reversed gradient teaches the detector to hide them.

    A subclass supplies ``logits``. The loss is half the source's mean and half the target's (SSA-DA, Eq. 2 and 6).
    Mixed features share the half of the domain that they count as: the target's in Decouple and Reconstruct's Eq. 8.

    Args:
        gamma: The focal exponent; 0 for the cross-entropy.
        reversal: The strength of the reversed gradient, which the schedule multiplies.
    """

    def __init__(self, *, gamma: float = 0.0, reversal: float = 1.0, **adapter: Any) -> None:
        super().__init__(**adapter)
        self.gamma = gamma
        self.reversal = reversal

    def logits(self, feature: Any) -> Tensor | FeatureMap:
        """The logit of *source*: (N,) or (R,), or a one-channel map with a verdict per position."""
        raise NotImplementedError

    def criterion(self, margins: Tensor) -> Tensor:
        return focal_domain_loss(margins, self.gamma)

    def inputs(self, step: Step) -> Mapping[Domain, Any]:
        return step.rois if self.taps_rois else step.maps[self]

    def loss(self, step: Step) -> Losses:
        sides: dict[Domain, list[Tensor]] = {}
        accuracies = {}
        for domain, feature in self.inputs(step).items():
            reversed_values = reverse_gradient(feature.values, self.reversal * step.phase(self).reversal)
            logits = self.logits(feature.with_values(reversed_values))
            side = step.mixed_counts_as if domain == 'mixed' else domain
            margins = widen(logits.values if isinstance(logits, FeatureMap) else logits)
            margins = margins if side == 'source' else -margins
            sides.setdefault(side, []).append(_average(self.criterion(margins), logits))
            accuracies[f'acc_{domain}'] = _average((margins.detach() > 0).float(), logits)
        halves = [torch.stack(losses).mean() / 2 for losses in sides.values()]
        return {'loss': torch.stack(halves).sum(), **dict(sorted(accuracies.items()))}


def bounded_classifier(*widths: int) -> nn.Sequential:
    """Fully connected layers from ``widths[0]`` inputs to one logit, each behind a layer normalisation.

    The reversed gradient maximises a loss that has no upper bound. Without the normalisation the detector does that by
    inflating its features whenever the discriminator is wrong, and training diverges.
    """
    layers: list[nn.Module] = [nn.LayerNorm(widths[0], elementwise_affine=False)]
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.LayerNorm(outputs, elementwise_affine=False), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.Linear(widths[-1], 1), nn.Flatten(0))


def _average(values: Tensor, layout: Tensor | FeatureMap) -> Tensor:
    """Over each image's valid positions and then over images. Of nothing it is a zero that is still on the graph."""
    per_sample = layout.with_values(values).mean() if isinstance(layout, FeatureMap) else values
    return per_sample.sum() / max(len(per_sample), 1)
