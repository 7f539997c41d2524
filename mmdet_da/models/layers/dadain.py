"""Domain-adaptive instance normalisation."""

from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor

from ..adapter import Adapter, FeatureMaps, Step
from ..features import FeatureMap


def restyle(
    content: FeatureMap,
    style: FeatureMap,
    kappa1: Tensor | float = 1.0,
    kappa2: Tensor | float = 1.0,
    blend: float = 1.0,
) -> FeatureMap:
    """Decouple and Reconstruct, Eq. 2 and 3; with the defaults, Eq. 1.

    Content image i takes the style of image i, counting round if there are fewer. The κs are numbers or (N, 1).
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
    """

    order = -1

    def __init__(self, *, blend: float = 1.0, spread: float = 1.0, **adapter: Any) -> None:
        super().__init__(**adapter)
        self.blend, self.spread = blend, spread

    def visit(self, features: FeatureMaps, step: Step) -> FeatureMaps:
        if 'target' in features:
            return super().visit(features, step)
        content = next(iter(features.values()))
        kappa1, kappa2 = 1 + self.spread * torch.randn(2, len(content.values), 1, device=content.values.device)
        mixed = restyle(content, step.maps[self]['target'], kappa1, kappa2, self.blend)
        return {'mixed': mixed, 'source': features['source']}
