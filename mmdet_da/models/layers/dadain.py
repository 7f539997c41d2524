"""Domain-adaptive instance normalisation."""

from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor

from ...errors import InputError, unknown
from ...structures import Domain
from ..adapter import Adapter, FeatureMaps
from ..features import FeatureMap
from ..step import Step


def restyle(
    content: FeatureMap,
    style: FeatureMap,
    kappa1: Tensor | float = 1.0,
    kappa2: Tensor | float = 1.0,
    blend: Tensor | float = 1.0,
) -> FeatureMap:
    """Decouple and Reconstruct, Eq. 2 and 3; with the defaults, Eq. 1.

    Content image i takes the style of image i, counting round if those are fewer. The κs and λ are numbers or (N, 1).
    """
    mean, deviation = content.moments()
    partners = torch.arange(len(mean), device=mean.device) % len(style.values)
    style_mean, style_deviation = (moment.index_select(0, partners) for moment in style.moments())
    scale = kappa1 * style_deviation / deviation
    shift = (1 - scale) * mean + kappa2 * (style_mean - mean)
    scale, shift = blend * scale + (1 - blend), blend * shift
    return content.with_values(content.values * scale[..., None, None] + shift[..., None, None])


@MODELS.register_module()
class DAdaIN(Adapter):
    """In training, gives source features the style of target ones. The detector trains on the result, ``mixed``.

    The source features go on through the backbone beside it, for the adapters above to compare with.

    Args:
        blend: The paper's λ.
        spread: The standard deviation of κ1 and κ2, which are drawn per image around 1.
        share: The share of a batch's source images that are restyled. The paper restyles all.
        counts_as: The domain that discriminators are taught to take mixed features for. Eq. 8 has ``target``.
    """

    order = -1

    def __init__(
        self,
        *,
        blend: float = 1.0,
        spread: float = 1.0,
        share: float = 1.0,
        counts_as: Domain = 'target',
        **adapter: Any,
    ) -> None:
        super().__init__(**adapter)
        if counts_as not in ('source', 'target'):
            raise unknown('domain', counts_as, ('source', 'target'))
        if not 0 < share <= 1:
            raise InputError(f'The share of images that DAdaIN restyles is above 0 and at most 1, not {share}.')
        self.blend, self.spread, self.share = blend, spread, share
        self.counts_as = counts_as

    def visit(self, features: FeatureMaps, step: Step) -> FeatureMaps:
        if 'target' in features:
            return super().visit(features, step)
        content = next(iter(features.values()))
        count, device = len(content.values), content.values.device
        kappa1, kappa2 = 1 + self.spread * torch.randn(2, count, 1, device=device)
        blend: Tensor | float = self.blend
        if self.share < 1:  # that share exactly where the batch allows it, and else on average
            chosen = (torch.randperm(count) + torch.rand(())) / count < self.share
            blend = self.blend * chosen[:, None].to(kappa1)
        step.mixed_counts_as = self.counts_as
        mixed = restyle(content, step.maps[self]['target'], kappa1, kappa2, blend)
        return {'mixed': mixed, 'source': features['source']}
