"""Which of a teacher's detections count as objects. Shapes: K classes, B bins of the score."""

import torch
from mmengine.dist import all_reduce
from mmengine.structures import InstanceData
from torch import Tensor, nn

_BINS = 100
_COLLAPSED = 0.1


class ClassThresholds(nn.Module):
    """Per class, the score at which the teacher finds as many objects per target image as a source image has.

    A class that the target makes hard thus gets a lower threshold. The bounds keep that from inventing a class that is
    rare in the target, and from dropping sure objects of one that is common there. A run with no source takes the
    source's counts from its checkpoint, and if that has none, keeps to the upper bound.
    """

    found: Tensor
    """(K, B): the teacher's detections per target image, as a moving average."""
    labelled: Tensor
    """(K,): the objects per source image, as a mean over the run."""
    peak: Tensor
    """The most pseudo-boxes per image that there have been."""
    updates: Tensor
    pending: Tensor
    """What this rank has seen since the last update: ``found``, ``labelled``, and the images of each."""

    def __init__(self, classes: int, lowest: float, highest: float) -> None:
        super().__init__()
        self.lowest, self.highest = lowest, highest
        self.register_buffer('found', torch.zeros(classes, _BINS))
        self.register_buffer('labelled', torch.zeros(classes))
        self.register_buffer('peak', torch.zeros(()))
        self.register_buffer('updates', torch.zeros(()))
        self.register_buffer('pending', torch.zeros(classes * (_BINS + 1) + 2), persistent=False)

    def forget_target(self) -> None:
        for tally in (self.found, self.peak, self.updates, self.pending):
            tally.zero_()

    def observe(self, detections: list[InstanceData], objects: list[InstanceData]) -> None:
        found, labelled, images = self._parts()
        for seen in detections:
            bins = seen.labels * _BINS + (seen.scores * _BINS).long().clamp(max=_BINS - 1)
            found.index_add_(0, bins, found.new_ones(len(bins)))
        for seen in objects:
            labelled.index_add_(0, seen.labels, labelled.new_ones(len(seen)))
        images[0] += len(detections)
        images[1] += len(objects)

    def update(self, rate: float) -> None:
        """Takes in what all ranks have observed."""
        all_reduce(self.pending)
        found, labelled, images = self._parts()
        self.updates += 1
        self.found.lerp_(found.view_as(self.found) / images[0], (1 / self.updates).clamp(min=rate))
        self.labelled.lerp_(labelled / images[1].clamp(min=1), (images[1] > 0) / self.updates)
        self.pending.zero_()
        settled = self.updates * rate >= 1
        torch.maximum(self.peak, self.kept().sum() * settled, out=self.peak)

    def forward(self) -> Tensor:
        """(K,)"""
        too_many = self._from_each_bin_up() > self.labelled[:, None]
        bounded = (too_many.sum(1) / _BINS).clamp(self.lowest, self.highest)
        return torch.where(self.updates > 0, bounded, self.highest)

    def kept(self) -> Tensor:
        """(K,): pseudo-boxes per image."""
        return self._from_each_bin_up().gather(1, (self() * _BINS).round().long().clamp(max=_BINS - 1)[:, None])[:, 0]

    def collapsed(self) -> Tensor:
        """Whether the teacher has lost nine tenths of the objects that it once found."""
        return self.kept().sum() < _COLLAPSED * self.peak

    def _from_each_bin_up(self) -> Tensor:
        return self.found.flip(1).cumsum(1).flip(1)

    def _parts(self) -> tuple[Tensor, ...]:
        return self.pending.split([self.found.numel(), len(self.labelled), 2])
