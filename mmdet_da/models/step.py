"""What one forward pass is given, and what it has seen so far."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

from mmdet.structures import SampleList
from torch import Tensor, nn

from ..structures import SOURCE, Domain, Stream
from .features import FeatureMap, RoIFeatures

Feature = TypeVar('Feature', FeatureMap, RoIFeatures)


@dataclass(frozen=True)
class Batch:
    """One stream's images, normalised and padded, with their sizes and boxes."""

    images: Tensor
    samples: SampleList

    @property
    def stream(self) -> Stream:
        return self.samples[0].get('stream', SOURCE)

    @cached_property
    def pixels(self) -> FeatureMap:
        return FeatureMap(self.images, tuple(tuple(sample.img_shape[:2]) for sample in self.samples))


Batches = dict[str, Batch]
"""By the stream's name."""


@dataclass(frozen=True)
class Phase:
    """What the schedule sets for one adapter at one step."""

    active: bool = True
    """False during the adapter's own burn-in: it adds no loss, and runs only if predictions need it."""
    reversal: float = 1.0
    """Multiplies its reversed gradient."""
    weight: float = 1.0
    """Multiplies its ``loss_weight``."""


class ByStream(Mapping[Domain, Feature], Generic[Feature]):
    """Features that are kept by stream and read by domain: a domain's streams are pooled, sorted by name."""

    def __init__(self, passing: '_Passing') -> None:
        self._passing = passing
        self._kept: dict[Domain, dict[str, Feature]] = {}

    def __setitem__(self, domain: Domain, feature: Feature) -> None:
        """Keeps it for the stream that is passing."""
        self._kept.setdefault(domain, {})[self._passing.stream] = feature

    def update(self, features: Mapping[Domain, Feature]) -> None:
        for domain, feature in features.items():
            self[domain] = feature

    def __getitem__(self, domain: Domain) -> Feature:
        features: list[Any] = [feature for _, feature in sorted(self._kept[domain].items())]
        return features[0].joined(features[1:]) if features[1:] else features[0]

    def __contains__(self, domain: object) -> bool:
        return domain in self._kept

    def __iter__(self) -> Iterator[Domain]:
        return iter(self._kept)

    def __len__(self) -> int:
        return len(self._kept)

    def of_passing_stream(self, domain: Domain) -> Feature:
        return self._kept[domain][self._passing.stream]


@dataclass
class _Passing:
    """Shared by a step and its features, which would otherwise keep each other's tensors alive in a cycle."""

    stream: str = ''


@dataclass
class Step:
    """Everything that the forward pass has seen of one view of the streams."""

    batches: Batches = field(default_factory=dict)
    phases: Mapping[nn.Module, Phase] = field(default_factory=dict)
    """By adapter."""
    notes: dict[Any, Any] = field(default_factory=dict)
    """For an adapter's own use, so that modules hold no state between calls."""
    mixed_counts_as: Domain = 'target'
    """The side of mixed features in a discriminator's loss. The adapter that makes them sets it."""

    def __post_init__(self) -> None:
        self.passing = _Passing()
        """Its ``stream`` names the one that is on its way through the detector."""
        self.maps: dict[nn.Module, ByStream[FeatureMap]] = defaultdict(partial(ByStream[FeatureMap], self.passing))
        """The feature maps that each adapter kept at its tap."""
        self.rois: ByStream[RoIFeatures] = ByStream(self.passing)

    @property
    def samples(self) -> dict[Domain, SampleList]:
        """The sizes and boxes of each domain's images, in the order of its pooled features."""
        pooled: dict[Domain, SampleList] = {}
        for _, batch in sorted(self.batches.items()):
            pooled.setdefault(batch.stream.domain, []).extend(batch.samples)
        return pooled

    def phase(self, adapter: nn.Module) -> Phase:
        return self.phases.get(adapter, Phase())
