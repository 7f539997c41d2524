"""The contracts between a detector and the parts that adapt it."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from torch import Tensor, nn

from ..errors import InputError, unknown
from ..structures import Domain
from .features import FeatureMap
from .step import Batches, Step

Losses = dict[str, Tensor]
"""Entries with ``loss`` in their name are summed and trained on. The others are only logged."""

FeatureMaps = dict[Domain, FeatureMap]

VIEWS = ('student', 'plain')
"""The images after every view, as the detector trains on them; and as it sees them when it predicts."""


class Progress(NamedTuple):
    """How far a run is, in optimiser steps."""

    done: int
    steps: int
    burn_in: int
    """The steps before the adapter that is told this starts."""


class Adapter(nn.Module):
    """Attaches at a tap of a detector. It may rewrite the feature that flows on, and it may add losses.

    Args:
        tap: A name such as ``block4``, ``neck0`` or ``roi``, or the path of a module.
        in_channels: The tap's width. ``DomainAdaptiveDetector`` finds it.
        loss_weight: Multiplies the adapter's losses.
        burn_in: The steps before it starts; below 1, a share of the run. ``train_cfg.burn_in`` overrides it.
        view: The one of ``VIEWS`` whose features it reads. ``plain`` costs a pass of its own.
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
    waits = True
    """Whether ``train_cfg.burn_in`` holds it back."""
    source_statistics: tuple[str, ...] = ()
    """The buffers that hold what it has learnt of the source. An export keeps them, for a run that has no source."""

    def __init__(
        self, *, tap: str, in_channels: int, loss_weight: float = 1.0, burn_in: float = 0.0, view: str = 'student'
    ) -> None:
        super().__init__()
        if view not in VIEWS:
            raise unknown('view', view, VIEWS)
        if burn_in < 0:
            raise InputError(f'A burn-in is a number of steps or a share of the run, not {burn_in}.')
        self.tap, self.in_channels, self.loss_weight = tap, in_channels, loss_weight
        self.burn_in, self.view = burn_in, view

    # Building

    def link(self, adapters: Mapping[str, 'Adapter'], detector: nn.Module) -> None:
        """Called once all adapters exist, for those that work with others."""

    def bind(self, model: Any) -> None:
        """Called with the whole ``DomainAdaptiveDetector`` once all adapters are linked."""

    @classmethod
    def without_target(cls, config: dict[str, Any]) -> dict[str, Any] | None:
        """Returns the config of what takes its place in the fair baseline, which has no target images."""
        return None if cls.needs_target else config

    # A step

    def forward(self, feature: FeatureMap) -> FeatureMap:
        """Returns the feature that flows on."""
        return feature

    def visit(self, features: FeatureMaps, step: Step) -> FeatureMaps:
        """Called as a stream reaches the tap. The first entry of the result is what the detector goes on with."""
        step.maps[self].update(features)
        return {domain: self(feature) for domain, feature in features.items()}

    def adjust(self, scores: Tensor, deltas: Tensor, domain: Domain, step: Step) -> tuple[Tensor, Tensor]:
        """At the tap ``roi``: returns the box head's class logits and box deltas that flow on."""
        return scores, deltas

    def loss(self, step: Step) -> Losses:
        """Returns unweighted losses and figures for the log, once every stream has passed."""
        return {}

    def update(self, model: Any, progress: Progress) -> None:
        """Called on every rank before a run's first step, and after each step of the optimiser."""

    # Using the result

    def deploy(self, model: Any) -> tuple[Any, str] | None:
        """Returns the model that is scored and exported, with its name, if the adapter has a say in that."""
        return None

    def fold_into(self, detector: dict[str, Any]) -> bool:
        """Changes a detector's config to do the adapter's work at inference, if that can be. Returns whether it did."""
        return False

    def heat_map(self, step: Step) -> FeatureMap | None:
        """Returns a one-channel map of the last prediction, for the report to draw over the image."""
        return None


class ImageAdapter(Adapter):
    """A view: attaches at the tap ``image``, and changes what the detector sees of the streams."""

    waits = False

    def start(self, pairs: Iterable[Batches]) -> None:
        """Called before a run's first step. ``pairs`` loads an image of each stream at a time, without end."""

    def prepare(self, batches: Batches, step: Step) -> Batches:
        """Returns the batches that flow on. A view that moves the pixels makes their samples with a ``Geometry``."""
        return batches


Kind = TypeVar('Kind', bound=Adapter)


def find_adapter(name: str, kind: type[Kind], adapters: Mapping[str, Adapter]) -> Kind:
    fitting = {key: adapter for key, adapter in adapters.items() if isinstance(adapter, kind)}
    if name not in fitting:
        raise unknown(f'{kind.__name__} adapter', name, fitting)
    return fitting[name]
