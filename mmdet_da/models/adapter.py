"""The contract between a detector and what adapts it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any, TypeVar

from mmdet.structures import SampleList
from torch import Tensor, nn

from ..errors import unknown
from .features import Domain, FeatureMap, RoIFeatures

Losses = dict[str, Tensor]
"""Entries with ``loss`` in their name are summed and trained on. The others are only logged."""

FeatureMaps = dict[Domain, FeatureMap]


@dataclass(frozen=True)
class Batch:
    """One domain's images, normalised and padded, with their sizes and boxes."""

    images: Tensor
    samples: SampleList

    @cached_property
    def pixels(self) -> FeatureMap:
        return FeatureMap(self.images, tuple(tuple(sample.img_shape[:2]) for sample in self.samples))


Batches = dict[Domain, Batch]


@dataclass(frozen=True)
class Strength:
    """Where the schedule stands."""

    adapting: bool = True
    """False during burn-in: target images are not looked at and adapters add no loss."""
    reversal: float = 1.0
    """Multiplies every reversed gradient."""
    weights: Mapping[str, float] = field(default_factory=dict)
    """Multiplies an adapter's ``loss_weight``, by the adapter's name."""


@dataclass
class Step:
    """Everything that one forward pass has seen so far."""

    samples: dict[Domain, SampleList]
    strength: Strength = Strength()
    maps: defaultdict['Adapter', FeatureMaps] = field(default_factory=lambda: defaultdict(dict))
    """The feature maps that each adapter kept at its tap."""
    rois: dict[Domain, RoIFeatures] = field(default_factory=dict)
    notes: dict[Any, Any] = field(default_factory=dict)
    """For an adapter's own use, so that modules hold no state between calls."""


class Adapter(nn.Module):
    """Attaches at a tap of a detector. It may rewrite the feature that flows on, and it may add losses.

    Args:
        tap: A name such as ``block4`` or ``roi``, or the path of a module of the backbone.
        in_channels: The tap's width. ``DomainAdaptiveDetector`` finds it.
        loss_weight: Multiplies the adapter's losses.
    """

    order = 0
    """Adapters at one module run by this number: those that fork the batch (-1), look (0), rewrite (1)."""
    at_inference = False
    """Whether predictions depend on the adapter. If not, it is not run for them."""
    when_exported: Mapping[str, Any] = MappingProxyType({})
    """Options that build it without its training-only parts."""
    taps_rois = False
    """Whether it belongs at the tap ``roi``, and not on a feature map."""
    reads_rois = False
    """Whether it needs the training RoIs in ``Step.rois``, though its tap is a feature map."""
    needs_target = True
    """Whether it works on target images."""
    burn_in = 0.0
    """The burn-in that it needs, if the loop is given none."""

    def __init__(self, *, tap: str, in_channels: int, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.tap = tap
        self.in_channels = in_channels
        self.loss_weight = loss_weight

    def link(self, adapters: Mapping[str, 'Adapter'], detector: nn.Module) -> None:
        """Called once all adapters exist, for those that work with others."""

    def forward(self, feature: FeatureMap) -> FeatureMap:
        """The feature that flows on."""
        return feature

    def visit(self, features: FeatureMaps, step: Step) -> FeatureMaps:
        """Called as a pass reaches the tap. The first entry of the result is what the detector goes on to train on."""
        step.maps[self].update(features)
        return {domain: self(feature) for domain, feature in features.items()}

    def adjust(self, scores: Tensor, deltas: Tensor, domain: Domain, step: Step) -> tuple[Tensor, Tensor]:
        """At the tap ``roi``: the box head's class logits and box deltas that flow on."""
        return scores, deltas

    def loss(self, step: Step) -> Losses:
        """Unweighted losses, once both domains have passed."""
        return {}


class ImageAdapter(Adapter):
    """Attaches at the tap ``image``, ahead of the detector. It runs during burn-in too, on the source alone."""

    def start(self, pairs: Iterable[Batches]) -> None:
        """Called before a run's first step. ``pairs`` loads an image of each domain at a time, without end."""

    def prepare(self, batches: Batches, step: Step) -> Batches:
        """The batches that flow on."""
        return batches


Kind = TypeVar('Kind', bound=Adapter)


def find_adapter(name: str, kind: type[Kind], adapters: Mapping[str, Adapter]) -> Kind:
    fitting = {key: adapter for key, adapter in adapters.items() if isinstance(adapter, kind)}
    if name not in fitting:
        raise unknown(f'{kind.__name__} adapter', name, fitting)
    return fitting[name]
