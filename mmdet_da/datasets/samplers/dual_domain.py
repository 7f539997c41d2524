"""Which images make up each batch."""

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, islice

import numpy as np
from mmdet.registry import DATA_SAMPLERS
from mmengine.dist import get_dist_info, sync_random_seed
from torch.utils.data import Sampler

from ...errors import InputError
from ...seeding import derive_seed
from ..streams import DualDomainDataset

_KEYS = dict(source=0, target=1)  # of the streams' seeds. Any other's is a hash of its name


class Draw(int):
    """An index with the seed of its augmentation, so that the sample is the same in whichever worker it is made."""

    seed: int


@DATA_SAMPLERS.register_module()
class DualDomainSampler(Sampler):
    """Endless indices, of which every batch has its streams' images in exactly ``ratio``.

    Each stream is shuffled on its own, pass after pass, and dealt out to the ranks in turn. Its order depends on its
    name alone, so a baseline and an adapted run of one seed see the same labelled images.

    Args:
        ratio: Source to target: ``(1, 1)`` makes 1+1 of a batch size of 2 and 4+4 of 8; ``(1, 0)`` is source-only.
            For other streams, a dict of shares by name.
    """

    def __init__(
        self, dataset: DualDomainDataset, ratio: Sequence[int] | Mapping[str, int] = (1, 1), seed: int | None = None
    ) -> None:
        if not isinstance(dataset, DualDomainDataset):
            raise InputError(f'DualDomainSampler needs a DualDomainDataset, not a {type(dataset).__name__}.')
        self.spans, self.shares = dataset.spans, shares_of(ratio)
        self.rank, self.ranks = get_dist_info()
        for name in self.spans.keys() - {'source', 'target', *(ratio if isinstance(ratio, Mapping) else ())}:
            raise InputError(f'The stream {name!r} has no share of the batch. Give the ratio as a dict by name.')
        for name in self.shares:
            if (size := len(self.spans.get(name, ()))) < self.ranks:
                raise InputError(f'The {name} has {size} images, too few for {self.ranks} rank(s) to have their own.')
        self.round = sum(self.shares.values())
        self.seek(0, sync_random_seed() if seed is None else seed)

    def check_batch_size(self, batch_size: int) -> None:
        if batch_size % self.round:
            raise InputError(
                f'A batch of {batch_size} cannot hold its streams in the ratio {self.shares}: '
                f'make batch_size a multiple of {self.round}.'
            )

    def seek(self, position: int, seed: int) -> None:
        """Makes iteration start after the first ``position`` indices of this rank, without drawing them."""
        self.position, self.seed = position, seed

    def __iter__(self) -> Iterator[Draw]:
        rounds, into_round = divmod(self.position, self.round)
        pattern = []
        for name, share in self.shares.items():
            pattern += [self._draws(name, rounds * share * self.ranks + self.rank, self.ranks)] * share
        return islice((next(draws) for _ in count() for draws in pattern), into_round, None)

    def survey(self) -> Iterator[tuple[Draw, ...]]:
        """Yields an index of each stream at a time, the same on every rank."""
        return zip(*(self._draws(name, 0, 1) for name, span in self.spans.items() if span), strict=True)

    def __len__(self) -> int:
        """A rank's indices in one pass over the first stream."""
        name, share = next(iter(self.shares.items()))
        return math.ceil(len(self.spans[name]) / self.ranks / share) * self.round

    def _draws(self, name: str, start: int, stride: int) -> Iterator[Draw]:
        span, shuffled = self.spans[name], None
        key = _KEYS.get(name, len(_KEYS) + zlib.crc32(name.encode()))
        for index in count(start, stride):
            epoch, offset = divmod(index, len(span))
            if epoch != shuffled:
                shuffled, order = epoch, np.random.default_rng([self.seed, key, epoch]).permutation(len(span))
            draw = Draw(span[order[offset]])
            draw.seed = derive_seed(self.seed, key, epoch, offset + 1)
            yield draw


def shares_of(ratio: Sequence[int] | Mapping[str, int]) -> dict[str, int]:
    """The streams that are drawn, each with its share in lowest terms. The source and the target come first."""
    if not isinstance(ratio, Mapping) and len(ratio) == len(_KEYS):
        ratio = dict(zip(_KEYS, ratio, strict=True))
    valid = isinstance(ratio, Mapping) and all(isinstance(share, int) and share >= 0 for share in ratio.values())
    if not (isinstance(ratio, Mapping) and valid and any(ratio.values())):
        raise InputError(
            f'The ratio is two whole numbers, source and target, or a dict of them by stream, not {ratio}.'
        )
    names = sorted(ratio, key=lambda name: (_KEYS.get(name, len(_KEYS)), name))
    return {name: ratio[name] // math.gcd(*ratio.values()) for name in names if ratio[name]}
