"""The data sets that configs name."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from mmdet.registry import DATASETS
from mmengine.dataset import Compose
from mmengine.logging import print_log
from torch.utils.data import Dataset

from ..errors import InputError
from ..seeding import seeded
from . import class_names
from .image_set import ImageSet
from .readers import read_images, read_labelled


@DATASETS.register_module()
class DomainDataset(Dataset):
    """The images of one domain, in any format that the readers know.

    Args:
        path: A file or folder, or several, relative to ``data_root``.
        classes: The detector's classes, in its order. None for an unlabelled domain, whose labels are not read.
        aliases: Other names that the files have for those classes.
        drop_empty: Whether to leave out the images that have no box of those classes.
    """

    def __init__(
        self,
        path: str | Sequence[str],
        pipeline: Sequence[Any] = (),
        classes: Sequence[str] | None = None,
        aliases: class_names.Aliases = (),
        drop_empty: bool = False,
        data_root: str = '',
    ) -> None:
        self.paths = [Path(data_root, part).expanduser() for part in ([path] if isinstance(path, str) else path)]
        self.labelled = classes is not None
        parts = [self.read(part) for part in self.paths]
        if classes is not None:
            parts = [self._with_classes(*part, classes, aliases) for part in zip(parts, self.paths, strict=True)]
        self.images = ImageSet.join(parts)
        if self.labelled and not any(self.images.counts().values()):
            raise InputError(f'{", ".join(map(str, self.paths))}: no boxes of the classes {list(self.images.classes)}.')
        if drop_empty:
            self.images = self.images.without_empty_images()
        for problem in self.images.problems:
            print_log(problem, logger='current', level=30)
        self.metainfo = dict(classes=self.images.classes)
        self.pipeline = Compose(pipeline)

    def read(self, path: Path) -> ImageSet:
        return read_labelled(path) if self.labelled else read_images(path)

    def describe(self) -> dict[str, Any]:
        """What ``results.json`` records of this split."""
        return dict(path=[str(path) for path in self.paths], images=len(self))

    def __len__(self) -> int:
        return len(self.images)

    def get_data_info(self, index: int) -> dict[str, Any]:
        images, own = self.images, self.images.boxes_of(index)
        columns = (column[own].tolist() for column in (images.boxes, images.labels, images.ignored))
        instances = [dict(bbox=box, bbox_label=label, ignore_flag=flag) for box, label, flag in zip(*columns, strict=True)]
        width, height = images.sizes[index].tolist()
        return dict(img_id=index, img_path=str(images.path(index)), width=width, height=height, instances=instances)

    def __getitem__(self, index: int) -> Any:
        # A random crop returns None when it keeps no box.
        for _ in range(100):
            if (item := self.pipeline(self.get_data_info(index))) is not None:
                return item
        raise InputError(f'{self.images.path(index)}: the pipeline rejects this image. Does a crop need it to have boxes?')

    @staticmethod
    def _with_classes(images: ImageSet, path: Path, classes: Sequence[str], aliases: class_names.Aliases) -> ImageSet:
        names = class_names.match(images.classes, classes, aliases)
        missing = [name for name in classes if name not in names.values()]
        # A split may lack a class or have more. Both at once is most likely one class under two names.
        if missing and any(count for name, count in images.counts().items() if name not in names):
            raise class_names.mismatch(str(path), missing, images.classes, classes)
        return images.relabelled(classes, names)


@DATASETS.register_module()
class DualDomainDataset(Dataset):
    """The source's samples and then the target's, each marked with its ``domain``. Either may be any mmdet data set."""

    def __init__(self, source: Any, target: Any = None) -> None:
        self.source, self.target = (DATASETS.build(d) if isinstance(d, dict) else d for d in (source, target))
        self.sizes = len(self.source), 0 if self.target is None else len(self.target)
        self.metainfo = self.source.metainfo

    def __len__(self) -> int:
        return sum(self.sizes)

    def __getitem__(self, index: int) -> dict[str, Any]:
        in_source = index < self.sizes[0]
        seed = getattr(index, 'seed', None)
        with nullcontext() if seed is None else seeded(seed):
            item = self.source[int(index)] if in_source else self.target[index - self.sizes[0]]
        item['data_samples'].set_metainfo(dict(domain='source' if in_source else 'target'))
        return item
