"""Which images make up each batch."""

import math
from collections.abc import Iterator, Sequence
from itertools import count, islice

import numpy as np
from mmdet.registry import DATA_SAMPLERS
from mmengine.dist import get_dist_info, sync_random_seed
from torch.utils.data import Sampler

from ...errors import InputError
from ...seeding import derive_seed
from ..domains import DualDomainDataset


class Draw(int):
    """An index with the seed of its augmentation, so that the sample is the same in whichever worker it is made."""

    seed: int


@DATA_SAMPLERS.register_module()
class DualDomainSampler(Sampler):
    """An endless stream of indices in which every batch has source and target images in exactly ``ratio``.

    Each domain is shuffled on its own, pass after pass, and its stream is dealt out to the ranks in turn. The source's
    stream does not depend on the target, so a baseline and an adapted run of one seed see the same labelled images.

    Args:
        ratio: Source to target. ``(1, 1)`` makes 1+1 of a batch size of 2 and 4+4 of 8; ``(1, 0)`` is source-only.
    """

    def __init__(self, dataset: DualDomainDataset, ratio: Sequence[int] = (1, 1), seed: int | None = None) -> None:
        if not isinstance(dataset, DualDomainDataset):
            raise InputError(f'DualDomainSampler needs a DualDomainDataset, not a {type(dataset).__name__}.')
        if len(ratio) != 2 or not all(isinstance(share, int) for share in ratio) or ratio[0] < 1 or ratio[1] < 0:
            raise InputError(f'The ratio is two whole numbers, source (1 or more) and target (0 or more), not {ratio}.')
        self.ratio = tuple(share // math.gcd(*ratio) for share in ratio)
        self.sizes = dataset.sizes
        self.rank, self.ranks = get_dist_info()
        for domain, share, size in zip(('source', 'target'), self.ratio, self.sizes, strict=True):
            if share and size < self.ranks:
                raise InputError(f'The {domain} has {size} images, too few for {self.ranks} rank(s) to have their own.')
        self.seek(0, sync_random_seed() if seed is None else seed)

    def check_batch_size(self, batch_size: int) -> None:
        if batch_size % sum(self.ratio):
            raise InputError(
                f'A batch of {batch_size} cannot hold source and target images in the ratio {self.ratio}: '
                f'make batch_size a multiple of {sum(self.ratio)}.'
            )

    def seek(self, position: int, seed: int) -> None:
        """Makes iteration start after the first ``position`` indices of this rank, without drawing them."""
        self.position, self.seed = position, seed

    def __iter__(self) -> Iterator[Draw]:
        rounds, into_round = divmod(self.position, sum(self.ratio))
        streams = [
            self._stream(domain, rounds * share * self.ranks + self.rank, self.ranks)
            for domain, share in enumerate(self.ratio)
        ]
        pattern = [stream for stream, share in zip(streams, self.ratio, strict=True) for _ in range(share)]
        return islice((next(stream) for _ in count() for stream in pattern), into_round, None)

    def survey(self) -> Iterator[tuple[Draw, ...]]:
        """An index of each domain at a time, the same on every rank."""
        return zip(*(self._stream(domain, 0, 1) for domain, size in enumerate(self.sizes) if size), strict=True)

    def __len__(self) -> int:
        """A rank's indices in one pass over the source."""
        return math.ceil(self.sizes[0] / self.ranks / self.ratio[0]) * sum(self.ratio)

    def _stream(self, domain: int, start: int, stride: int) -> Iterator[Draw]:
        first, size = sum(self.sizes[:domain]), self.sizes[domain]
        shuffled = None
        for place in count(start, stride):
            epoch, offset = divmod(place, size)
            if epoch != shuffled:
                shuffled, order = epoch, np.random.default_rng([self.seed, domain, epoch]).permutation(size)
            draw = Draw(first + order[offset])
            draw.seed = derive_seed(self.seed, domain, epoch, offset + 1)
            yield draw
