"""What the box head and HTCN's instance discriminator take from the image-level discriminators."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...errors import unknown
from ...structures import Domain
from ..adapter import Adapter, find_adapter
from ..features import RoIFeatures, widen
from ..step import Step
from ..taps import box_head
from .discriminator import DomainDiscriminator
from .strong_weak import ContextDiscriminator


class _Contexts:
    """The named discriminators' contexts side by side. Not a module, so that it does not own them a second time."""

    def __init__(self, names: Sequence[str], adapters: Mapping[str, Adapter]) -> None:
        self.sources = [find_adapter(name, ContextDiscriminator, adapters) for name in names]
        self.channels = sum(source.context_channels for source in self.sources)

    def __call__(self, domain: Domain, step: Step, passing: bool = False) -> Tensor:
        """(N, ``channels``) for all of a domain's images, or for those of the stream that is ``passing``."""
        contexts = []
        for source in self.sources:
            maps = step.maps[source]
            # A discriminator below DAdaIN has seen a mixed image as the source image that it still was.
            seen_as: Domain = domain if domain in maps else 'source'
            contexts.append(
                source.read_detached(maps.of_passing_stream(seen_as) if passing else maps[seen_as], step)[1]
            )
        return torch.cat(contexts, dim=1)


@MODELS.register_module()
class ContextVectors(Adapter):
    """SWDA's context vectors: the box classifier and regressor read each RoI's feature and its image's context.

    A linear layer on the concatenation is the sum of a layer on each part. This adapter holds the context's part, so
    the stock head keeps its shapes and loads its own checkpoints.

    Args:
        discriminators: The names of the adapters whose contexts are read.
    """

    taps_rois = at_inference = True

    def __init__(self, *, discriminators: Sequence[str], **adapter: Any) -> None:
        super().__init__(**adapter)
        self.discriminators = discriminators

    def link(self, adapters: Mapping[str, Adapter], detector: nn.Module) -> None:
        self.contexts = _Contexts(self.discriminators, adapters)
        for source in self.contexts.sources:
            source.at_inference = True
        _, head = box_head(detector)
        self.scores = nn.Linear(self.contexts.channels, head.fc_cls.out_features, bias=False)
        self.deltas = nn.Linear(self.contexts.channels, head.fc_reg.out_features, bias=False)
        nn.init.normal_(self.scores.weight, std=0.01)
        nn.init.normal_(self.deltas.weight, std=0.001)

    def adjust(self, scores: Tensor, deltas: Tensor, domain: Domain, step: Step) -> tuple[Tensor, Tensor]:
        context = self.contexts(domain, step, passing=True).index_select(0, step.rois.of_passing_stream(domain).images)
        return scores + self.scores(context), deltas + self.deltas(context)


@MODELS.register_module()
class ContextInstanceDiscriminatorNeck(DomainDiscriminator):
    """HTCN's context-aware instance alignment, on z = (f R₁) ⊙ (c R₂) / √D for RoI feature f and context c.

    Args:
        discriminators: The names of the adapters whose contexts make up c.
        matrices: How the fixed R₁ and R₂ are drawn: ``uniform`` on [0, 1), as in the published code, or ``normal``.
    """

    taps_rois = True
    feature_matrix: Tensor
    context_matrix: Tensor

    def __init__(
        self,
        *,
        discriminators: Sequence[str],
        matrices: str = 'uniform',
        hidden: int = 100,
        dropout: float = 0.5,
        **discriminator: Any,
    ) -> None:
        super().__init__(**discriminator)
        draws = dict(uniform=torch.rand, normal=torch.randn)
        if matrices not in draws:
            raise unknown('kind of random matrix', matrices, draws)
        self.discriminators, self.draw, self.width = discriminators, draws[matrices], self.in_channels // 2
        self.blocks = nn.ModuleList(_Block(inputs, hidden, dropout) for inputs in (self.width, hidden))
        self.classifier = nn.Linear(hidden, 1)

    def link(self, adapters: Mapping[str, Adapter], detector: nn.Module) -> None:
        self.contexts = _Contexts(self.discriminators, adapters)
        self.register_buffer('feature_matrix', self.draw(self.in_channels, self.width))
        self.register_buffer('context_matrix', self.draw(self.contexts.channels, self.width))

    def inputs(self, step: Step) -> dict[Domain, RoIFeatures]:
        return {domain: self.fuse(rois, self.contexts(domain, step)) for domain, rois in step.rois.items()}

    def fuse(self, rois: RoIFeatures, context: Tensor) -> RoIFeatures:
        with torch.autocast(context.device.type, enabled=False):
            contexts = (widen(context) @ self.context_matrix).index_select(0, rois.images)
            return rois.with_values((widen(rois.values) @ self.feature_matrix) * contexts / math.sqrt(self.width))

    def logits(self, feature: RoIFeatures) -> Tensor:
        # z's entries are large and nearly equal: half precision would round their differences away.
        with torch.autocast(feature.values.device.type, enabled=False):
            for block in self.blocks:
                feature = block(feature)
            return self.classifier(feature.values)[:, 0]


class _Block(nn.Module):
    """Normalises over each image's own RoIs, as the published batch normalisation does with its batch of one image."""

    def __init__(self, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.scale, self.shift = nn.Parameter(torch.ones(outputs)), nn.Parameter(torch.zeros(outputs))
        self.activation = nn.Sequential(nn.ReLU(), nn.Dropout(dropout))

    def forward(self, rois: RoIFeatures) -> RoIFeatures:
        values = self.linear(rois.values)
        same_image = (rois.images[:, None] == rois.images).to(values.dtype)
        average = same_image / same_image.sum(1, keepdim=True)  # (R, R)
        centred = values - average @ values
        standardised = centred * (average @ centred.square() + 1e-5).rsqrt()
        return rois.with_values(self.activation(standardised * self.scale + self.shift))
