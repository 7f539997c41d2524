"""A foundation model's tokens, with the fine detail that they lack from a small convolutional network."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn.functional import interpolate

from .frozen_vit import STRIDE, FrozenViT


@MODELS.register_module()
class HybridViT(BaseModule):
    """A frozen ViT beside a convolutional branch that trains. Returns their fused maps at the strides 8, 16 and 32.

    Checkpoints name the ViT's weights and do not hold them. A state dict may bring them as ``vit.*``, as exports do.

    Args:
        vit: The arguments of ``FrozenViT``.
        detail: The config of an mmdet ResNet that ends at the stride 8.
        channels: Of each output.
        drop_channels: The share of an image's token channels that are dropped in training.
        drop_detail: The chance that an image is trained on without its detail, which shifts more than tokens do.
    """

    taps: Mapping[str, str] = MappingProxyType(
        dict(low='detail.layer1', block3='detail.layer1', mid='detail.layer2', block4='detail.layer2')
        | dict(block5='stride16', high='stride32')
    )

    def __init__(
        self,
        vit: Mapping[str, Any],
        detail: dict[str, Any],
        channels: int,
        drop_channels: float = 0.2,
        drop_detail: float = 0.3,
        init_cfg: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.vit, self.detail, self.drop_detail = FrozenViT(**vit), MODELS.build(detail), drop_detail
        self.drop_channels = nn.Dropout2d(drop_channels)
        # Linear, since more layers on the tokens learn the source's look and forget what the ViT knows.
        self.from_tokens = nn.Conv2d(self.vit.channels, channels, 1)
        self.from_detail = nn.Conv2d(self.detail.feat_dim, channels, 3, padding=1)
        self.stride16, self.stride32 = nn.Identity(), nn.AvgPool2d(2, ceil_mode=True)
        self.refine = nn.Sequential(nn.GroupNorm(8, channels), nn.GELU(), nn.Conv2d(channels, channels, 1))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        detail = self.from_detail(self.detail(images)[-1])
        if self.training:
            detail = detail * (torch.rand_like(detail[:, :1, :1, :1]) >= self.drop_detail)
        tokens = self.from_tokens(self.drop_channels(self.vit(images, keep=self.training)))
        if len(detail) > len(tokens):  # an adapter has forked the batch
            tokens = tokens.repeat(len(detail) // len(tokens), 1, 1, 1)
        middle = self.stride16(tokens)
        if len(middle) > len(detail):
            detail = detail.repeat(len(middle) // len(detail), 1, 1, 1)
        fine = detail + interpolate(middle, detail.shape[2:], mode='bilinear')
        return fine + self.refine(fine), middle, self.stride32(middle)

    def frozen_tokens(self, images: Tensor) -> tuple[Tensor, int]:
        """The map of the ViT's last block, which no training has shaped, and its stride."""
        return self.vit(images).chunk(len(self.vit.blocks), 1)[-1], STRIDE

    def frozen_weights(self) -> dict[str, Tensor]:
        """What a state dict needs besides this module's own, to load with no download."""
        return self.vit.vit.state_dict(prefix='vit.')

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        if keys := [key for key in state_dict if key.startswith(f'{prefix}vit.')]:
            self.vit.load({key.removeprefix(f'{prefix}vit.'): state_dict.pop(key) for key in keys})
        super()._load_from_state_dict(state_dict, prefix, *args)
