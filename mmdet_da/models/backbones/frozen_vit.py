"""A pretrained vision transformer that never trains. Shapes: N images of H × W pixels, D channels per block."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ...errors import InputError
from ...seeding import seeded
from ..features import rounded_up
from ..weights import ImageNetWeights

STRIDE = 16
"""Images are resampled so that a token covers this many of their pixels, whatever the patch size."""


class FrozenViT:
    """Turns images into maps of tokens. On a CPU it keeps those of training images, so each passes it once.

    It is no ``nn.Module``, which keeps it out of checkpoints, optimisers and averages, and copies of a model share it.

    Args:
        model: The architecture's name in timm.
        weights: A timm name or a file, read when the first image comes. None for random ones, always the same.
        blocks: The blocks whose outputs are stacked.
        cache_gib: The most memory for tokens. They are found by their image's pixels, and change no result.
        settings: For timm's constructor.
    """

    def __init__(
        self, model: str, weights: str | None, blocks: Sequence[int], cache_gib: float = 2, **settings: Any
    ) -> None:
        import timm  # slow to import

        if not timm.is_model(model):
            raise InputError(f'timm has no model named {model!r}.')
        with seeded(0), torch.device('meta' if weights else 'cpu'):
            self._vit = cast(Any, timm.create_model(model, dynamic_img_size=True, num_classes=0, **settings))
        self.weights, self.blocks, self.room = weights, list(blocks), cache_gib * 2**30
        self.channels: int = self._vit.embed_dim * len(blocks)
        self.cache: dict[bytes, Tensor] = {}
        self._latest: dict[bytes, Tensor] = {}  # a teacher's, which its student is about to ask for

    def __deepcopy__(self, memo: Any) -> 'FrozenViT':
        return self

    @cached_property
    def vit(self) -> Any:
        if self.weights:
            with torch.inference_mode(False):
                ImageNetWeights(self.weights).fill(self._vit.to_empty(device='cpu'))
        return self._vit.eval().requires_grad_(False)

    def load(self, weights: Mapping[str, Tensor]) -> None:
        """Takes these in place of the named ones."""
        self._vit.to_empty(device='cpu').load_state_dict(weights)
        self.weights, self.cache, self._latest = None, {}, {}

    @torch.no_grad()
    def __call__(self, images: Tensor, keep: bool = False) -> Tensor:
        """Returns (N, D × blocks, H / 16, W / 16). ``keep`` says that these images will come again."""
        if torch.jit.is_tracing():
            return self._tokens(images).float()
        if self.weights and 'vit' not in vars(self) and not images.any():  # a look at the shapes needs no download
            return images.new_zeros(len(images), self.channels, *_grid(images))
        if images.device.type != 'cpu':
            return self._tokens(images).float()
        keys, maps = [_digest(image) for image in images], []
        for key, image in zip(keys, images, strict=True):  # one at a time, since a batch's rounding depends on its size
            known = self.cache.get(key, self._latest.get(key))
            maps.append(self._tokens(image[None]) if known is None else known)
            if keep and key not in self.cache and maps[-1].nbytes <= self.room:
                self.cache[key], self.room = maps[-1], self.room - maps[-1].nbytes
        self._latest = dict(zip(keys, maps, strict=True))
        return torch.cat([own.float() for own in maps])

    def _tokens(self, images: Tensor) -> Tensor:
        """In float16, as they are kept."""
        vit = self.vit.to(images.device)
        size = [count * side for count, side in zip(_grid(images), vit.patch_embed.patch_size, strict=True)]
        resampled = interpolate(images.float(), size, mode='bilinear')
        maps = vit.forward_intermediates(resampled, self.blocks, norm=True, stop_early=True, intermediates_only=True)
        return torch.cat(maps, 1).to(torch.float16, memory_format=torch.channels_last)


def _grid(images: Tensor) -> list[int]:
    return [rounded_up(side, STRIDE) for side in images.shape[2:]]


def _digest(image: Tensor) -> bytes:
    digest = sha256(repr((image.shape, torch.is_autocast_cpu_enabled())).encode())
    digest.update(image.detach().float().contiguous().numpy().data)
    return digest.digest()
