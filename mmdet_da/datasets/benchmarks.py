"""The papers' data sets, read from their official layout as downloaded."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmdet.registry import DATASETS

from ..errors import InputError, unknown, warn
from .domains import DomainDataset
from .image_set import ImageSet
from .readers import cityscapes
from .readers.assembly import Entry, assemble
from .readers.files import walk


@dataclass(frozen=True)
class Official:
    paths: tuple[str, ...]
    """Below the data root."""
    images: int
    held_out: bool = False


def _drawn(name: str, images: int) -> dict[str, Official]:
    train, test = (f'{name}/ImageSets/Main/{split}.txt' for split in ('train', 'test'))
    return dict(
        train=Official((train,), images // 2),
        test=Official((test,), images // 2, held_out=True),
        all=Official((train, test), images),
    )


def _streets(folder: str) -> dict[str, Official]:
    return dict(
        train=Official((f'cityscapes/{folder}/train',), 2975),
        val=Official((f'cityscapes/{folder}/val',), 500, held_out=True),
    )


BENCHMARKS = {
    'cityscapes': _streets('leftImg8bit'),
    'foggy-cityscapes': _streets('leftImg8bit_foggy'),
    'sim10k': dict(train=Official(('sim10k/VOC2012',), 10_000)),
    'kitti': dict(train=Official(('kitti/training',), 7481)),
    'voc': dict(
        trainval=Official(tuple(f'VOCdevkit/VOC{y}/ImageSets/Main/trainval.txt' for y in (2007, 2012)), 16_551)
    ),
    'clipart': _drawn('clipart', 1000),
    'watercolor': _drawn('watercolor', 2000),
    'comic': _drawn('comic', 2000),
}


@DATASETS.register_module()
class BenchmarkDomain(DomainDataset):
    """A split of one of ``BENCHMARKS``. A count of images other than the official one is logged and recorded.

    Args:
        fog_level: For Foggy Cityscapes, the β of its images: 0.005, 0.01, 0.02 or ``all``.
        groups: For both Cityscapes, what a region of several objects is: ``ignore``, ``object`` or ``drop``.
        test_mode: Whether difficult objects are ignored. By default they are in a held-out split.
    """

    names_are_known = True

    def __init__(
        self,
        name: str,
        split: str,
        fog_level: float | str = 0.02,
        groups: str = 'ignore',
        test_mode: bool | None = None,
        data_root: str = 'data',
        **dataset: Any,
    ) -> None:
        if name not in BENCHMARKS:
            raise unknown('benchmark data set', name, BENCHMARKS)
        if split not in BENCHMARKS[name]:
            raise unknown(f'split of {name}', split, BENCHMARKS[name])
        if fog_level not in (*cityscapes.FOG_LEVELS, 'all'):
            raise unknown('fog level', str(fog_level), map(str, (*cityscapes.FOG_LEVELS, 'all')))
        official = BENCHMARKS[name][split]
        self.name, self.split, self.groups, self.found = name, split, groups, 0
        self.fog_level = fog_level if name == 'foggy-cityscapes' else None
        self.fog_levels: Sequence[Any] = {None: (), 'all': cityscapes.FOG_LEVELS}.get(self.fog_level, (fog_level,))  # type: ignore[arg-type]
        self.expected = official.images * max(len(self.fog_levels), 1)
        test_mode = official.held_out if test_mode is None else test_mode
        super().__init__(official.paths, data_root=data_root, test_mode=test_mode, **dataset)
        if self.found != self.expected:
            warn(f'{name} {split} has {self.found} images, not the official {self.expected}. Is it complete?')

    def read(self, path: Path) -> ImageSet:
        if not path.exists():
            raise InputError(
                f'{path} is missing. Unpack {self.name} there, or set data_root to the folder that holds it.'
            )
        if 'cityscapes' not in self.name:
            images = super().read(path)
        elif self.labelled:
            images = cityscapes.read(path.absolute(), None, self.fog_levels, self.groups)
        else:
            endings = tuple(ending.lower() for ending in cityscapes.endings(self.fog_levels))
            images = assemble('cityscapes', path, map(Entry, walk(path, endings)))
        self.found += len(images)
        return images

    def describe(self) -> dict[str, Any]:
        facts = dict(name=self.name, split=self.split, images_found=self.found, images_official=self.expected)
        if 'cityscapes' in self.name:
            facts.update(fog_level=self.fog_level, group_regions=self.groups if self.labelled else None)
        return super().describe() | facts
