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
from ..adapter import ImageAdapter
from ..step import Batch, Batches, Step

_MOST_GAIN = 10.0  # beyond it a channel is as good as blank, and only its noise would be stretched


@MODELS.register_module()
class ColourMatch(ImageAdapter):
    """Gives the target's images the source's brightness and contrast, with one gain and offset per colour channel.

    Contrast is the deviation within an image, averaged over images. Haze, darkness or a pale stain then no longer
    starve the pretrained filters. An export has the result as its preprocessor's ``mean`` and ``std``.

    A run with no source takes its statistics from the checkpoint, and if that has none, leaves the colours as they are.

    Args:
        images: How many images of each domain are measured before the first step.
    """

    order = -1
    at_inference = True
    source_statistics = ('source_moments',)
    source_moments: Tensor
    """(2, 3): each channel's mean and deviation; zeros while they are unknown."""
    gain: Tensor
    offset: Tensor

    def __init__(self, *, images: int = 128, **adapter: Any) -> None:
        super().__init__(**adapter)
        self.images = images
        self.register_buffer('source_moments', torch.zeros(2, 3))
        self.register_buffer('gain', torch.ones(3))
        self.register_buffer('offset', torch.zeros(3))

    def start(self, pairs: Iterable[Batches]) -> None:
        moments = defaultdict(list)
        for pair in islice(pairs, self.images):
            for batch in pair.values():
                moments[batch.stream.domain].append(torch.stack(batch.pixels.moments()))
        if 'target' not in moments:
            raise InputError('ColourMatch needs target images.')
        target = torch.cat(moments['target'], dim=1).mean(1)
        if 'source' in moments:
            self.source_moments.copy_(torch.cat(moments['source'], dim=1).mean(1))
        source = self.source_moments if self.source_moments.any() else target
        self.gain.copy_((source[1] / target[1]).clamp(1 / _MOST_GAIN, _MOST_GAIN))
        self.offset.copy_(source[0] - self.gain * target[0])

    def prepare(self, batches: Batches, step: Step) -> Batches:
        return {name: self._matched(own) if own.stream.domain == 'target' else own for name, own in batches.items()}

    def fold_into(self, detector: dict[str, Any]) -> bool:
        stock = detector['data_preprocessor']
        mean, std = (self.gain.new_tensor(stock.get(key) or none) for key, none in (('mean', 0), ('std', 1)))
        std = std / self.gain
        detector['data_preprocessor'] = {**stock, 'mean': (mean - self.offset * std).tolist(), 'std': std.tolist()}
        return True

    def _matched(self, batch: Batch) -> Batch:
        matched = torch.addcmul(self.offset[:, None, None], batch.images, self.gain[:, None, None])
        return replace(batch, images=torch.where(batch.pixels.valid, matched, batch.images))

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        state_dict.setdefault(f'{prefix}source_moments', self.source_moments)  # format 1 may lack them
        super()._load_from_state_dict(state_dict, prefix, *args)
