"""Normalisation statistics of the target's own."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor

from ...errors import InputError
from ..adapter import Batches, ImageAdapter, Step

_MOST_GAIN = 10.0  # beyond it a channel is as good as blank, and only its noise would be stretched


@MODELS.register_module()
class ColourMatch(ImageAdapter):
    """Gives the target's images the source's brightness and contrast, with one gain and offset per colour channel.

    Contrast is the deviation within an image, averaged over images. Haze, darkness or a pale stain then no longer
    starve the pretrained filters. An export has the result as its preprocessor's ``mean`` and ``std``.

    Args:
        images: How many images of each domain are measured before the first step.
    """

    order = -1
    at_inference = True
    gain: Tensor
    offset: Tensor

    def __init__(self, *, images: int = 128, **adapter: Any) -> None:
        super().__init__(**adapter)
        self.images = images
        self.register_buffer('gain', torch.ones(3))
        self.register_buffer('offset', torch.zeros(3))

    def start(self, pairs: Iterable[Batches]) -> None:
        moments = defaultdict(list)
        for pair in islice(pairs, self.images):
            for domain, batch in pair.items():
                moments[domain].append(torch.stack(batch.pixels.moments()))
        if 'target' not in moments:
            raise InputError('ColourMatch needs target images.')
        source, target = (torch.cat(moments[domain], dim=1).mean(1) for domain in ('source', 'target'))
        self.gain.copy_((source[1] / target[1]).clamp(1 / _MOST_GAIN, _MOST_GAIN))
        self.offset.copy_(source[0] - self.gain * target[0])

    def prepare(self, batches: Batches, step: Step) -> Batches:
        if (target := batches.get('target')) is None:
            return batches
        matched = torch.addcmul(self.offset[:, None, None], target.images, self.gain[:, None, None])
        return {**batches, 'target': replace(target, images=torch.where(target.pixels.valid, matched, target.images))}

    def folded_into(self, preprocessor: dict[str, Any]) -> dict[str, Any]:
        """The config of a stock preprocessor that does this too."""
        mean, std = (self.gain.new_tensor(preprocessor.get(key) or none) for key, none in (('mean', 0), ('std', 1)))
        std = std / self.gain
        return {**preprocessor, 'mean': (mean - self.offset * std).tolist(), 'std': std.tolist()}
