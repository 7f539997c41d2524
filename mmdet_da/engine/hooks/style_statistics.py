"""Decouple and Reconstruct's global style alignment."""

from typing import Any

import torch
import torch.distributed
from mmdet.registry import HOOKS
from mmengine.dist import get_world_size
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor

from ...errors import InputError, unknown
from ...models import Adapter, DomainAdaptiveDetector, FeatureMap, Losses, Step
from ...models.losses import STYLE_DISTANCES
from ..wrapped import unwrapped


@HOOKS.register_module()
class StyleStatisticsHook(Hook):
    """Adds the style similarity loss (Eq. 4) and the style consistency loss (Eq. 5) to each step.

    A domain's style is each channel's mean and standard deviation, averaged over its images on all ranks. With one
    source and one target image that is the paper's formula. Distances are averaged over channels.

    Args:
        similarity: The distance between source and target at ``low_tap``: ``exp``, ``smooth_l1`` (the appendix's
            GSA-A), ``l2``, or None to leave the term out.
        consistency: The distance between mixed and target at ``high_tap``; ``l2`` is the appendix's GSA-B. Without
            DAdaIN the source stands in for the mixed features.
        loss_weight: The paper's α.
    """

    needs_target = True
    """So the fair baseline goes without it."""

    def __init__(
        self,
        similarity: str | None = 'exp',
        consistency: str | None = 'smooth_l1',
        low_tap: str = 'low',
        high_tap: str = 'high',
        loss_weight: float = 0.003,
    ) -> None:
        terms = dict(style_similarity=(similarity, low_tap), style_consistency=(consistency, high_tap))
        self.terms = {name: (distance, tap) for name, (distance, tap) in terms.items() if distance is not None}
        self.loss_weight = loss_weight
        for distance, _ in self.terms.values():
            if distance not in STYLE_DISTANCES:
                raise unknown('style distance', distance, STYLE_DISTANCES)

    def before_train(self, runner: Runner) -> None:
        if not hasattr(runner.train_loop, 'ramps'):
            raise InputError('StyleStatisticsHook needs AdversarialTrainLoop.')
        self.attach(unwrapped(runner.model))

    def before_backward(self, runner: Runner, step: Step, losses: Losses) -> None:
        losses.update(self.losses(unwrapped(runner.model), step))

    def attach(self, model: DomainAdaptiveDetector) -> None:
        """A plain adapter keeps what it sees, and has a weight that the schedule can ramp."""
        for name, (_, tap) in self.terms.items():
            model.attach(name, dict(type=Adapter, tap=tap, loss_weight=self.loss_weight))

    def losses(self, model: DomainAdaptiveDetector, step: Step) -> Losses:
        if not (self.terms and all(step.phase(model.adapters[name]).active for name in self.terms)):
            return {}
        features = []
        for name in self.terms:
            seen = step.maps[model.adapters[name]]
            features += [
                seen.get('mixed', seen['source']) if name == 'style_consistency' else seen['source'],
                seen['target'],
            ]
        styles = iter(pooled_styles(features))
        losses = {}
        for name, (distance, _) in self.terms.items():
            losses.update(
                model.weigh(name, {'loss': STYLE_DISTANCES[distance](next(styles), next(styles)).mean(1).sum()})
            )
        return losses


def pooled_styles(features: list[FeatureMap]) -> list[Tensor]:
    """Each batch's style, (2, C), over the images of all ranks, in one collective. Ranks have equally many images."""
    styles = torch.cat([torch.stack(feature.moments()).mean(1) for feature in features], dim=1)
    if get_world_size() > 1:
        styles = _MeanOverRanks.apply(styles)
    return list(styles.split([feature.values.shape[1] for feature in features], dim=1))


class _MeanOverRanks(torch.autograd.Function):
    """Every rank computes the same loss from the mean, so each already holds the gradient that the others would send.

    It goes back undivided, because DDP divides by the number of ranks.
    """

    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        shares = values / get_world_size()
        torch.distributed.all_reduce(shares)
        return shares

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient
