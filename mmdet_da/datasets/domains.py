"""The data sets that configs name."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import DATASETS
from mmengine.dataset import Compose
from mmengine.logging import print_log
from torch.utils.data import Dataset

from ..errors import InputError, warn
from . import class_names, tiles, translations
from .image_cache import with_cache
from .image_set import ImageSet
from .pipelines import build_pipeline, without_labels
from .readers import read_images, read_labelled, remembered
from .readers.files import left_out


@DATASETS.register_module()
class DomainDataset(Dataset):
    """The images of one domain, in any format that the readers know.

    Args:
        path: A file or folder, or several, relative to ``data_root``.
        classes: The detector's classes, in its order. None for an unlabelled domain, whose labels are not read.
        aliases: From other names that the files have to those classes; a dict or pairs.
        drop_empty: Whether to leave out the images that have no box of those classes.
        test_mode: Whether to read the held-out split of a set that has several, and to ignore difficult objects.
        translated: A folder with a CycleGAN translation of each image, to train on beside it.
        quiet: Whether to keep what was read out of the log.
        cache_gib: The most temporary disk space for resized training images; 0 for no cache.
        tile_side: Larger images are replaced by tiles of this side, in pixels.

    Attributes:
        whole_images: The ``images`` before any was cut into tiles.
    """

    names_are_known = False

    def __init__(
        self,
        path: str | Sequence[str],
        pipeline: Sequence[Any] = (),
        classes: Sequence[str] | None = None,
        aliases: class_names.Aliases | Sequence[tuple[str, str]] = (),
        drop_empty: bool = False,
        test_mode: bool = False,
        translated: str | None = None,
        data_root: str = '',
        quiet: bool = False,
        cache_gib: float = 8,
        tile_side: int | None = None,
    ) -> None:
        self.paths = [Path(data_root, part).expanduser() for part in ([path] if isinstance(path, str) else path)]
        self.labelled, self.test_mode = classes is not None, test_mode
        self.images = ImageSet.join([self.read(part) for part in self.paths])
        if classes is not None:
            self.images = class_names.with_classes(
                self.images, ', '.join(map(str, self.paths)), list(classes), dict(aliases), self.names_are_known
            )
        if drop_empty:
            self.images = self._without_empty_images()
        self.translations = len(self.images) if translated else 0
        if translated:
            self.images = ImageSet.join(
                [self.images, translations.translated(self.images, Path(data_root, translated))]
            )
        if not quiet:
            for problem in self.images.problems:
                warn(problem)
            print_log(
                f'{self.paths[0]}: {len(self)} images, {self.translations or "none"} of them translated', 'current'
            )
        self.whole_images = whole = self.images
        if tile_side:
            self.images = remembered(
                (whole.fingerprint(), whole.classes, tile_side), lambda: tiles.cut(whole, tile_side)
            )
        self.metainfo = dict(classes=self.images.classes)
        self.pipeline, self._steps = build_pipeline(pipeline), pipeline
        self.pipeline.transforms = with_cache(self.pipeline.transforms, 0 if test_mode else cache_gib)

    def read(self, path: Path) -> ImageSet:
        return (read_labelled if self.labelled else read_images)(path, 'test' if self.test_mode else 'train')

    @cached_property
    def pipeline_for_pictures(self) -> Compose:
        """The pipeline, for images that have no labels."""
        return build_pipeline(without_labels(self._steps))

    def describe(self) -> dict[str, Any]:
        """What ``results.json`` records of this split."""
        counts = dict(images=len(self.whole_images), translated_images=self.translations)
        return dict(path=[str(path) for path in self.paths], **counts, fingerprint=self.fingerprint)

    @cached_property
    def fingerprint(self) -> str:
        return self.images.fingerprint()

    def __len__(self) -> int:
        return len(self.images)

    def get_data_info(self, index: int) -> dict[str, Any]:
        images, own = self.images, self.images.boxes_of(index)
        columns = (column[own].tolist() for column in (images.boxes, images.labels, images.ignored))
        instances = [
            dict(bbox=box, bbox_label=label, ignore_flag=flag) for box, label, flag in zip(*columns, strict=True)
        ]
        width, height = images.sizes[index].tolist()
        known_as = dict(sample_idx=index, img_id=images.ids[index].item(), img_path=str(images.path(index)))
        return dict(known_as, width=width, height=height, instances=instances)

    def __getitem__(self, index: int) -> Any:
        # A random crop returns None when it keeps no box.
        for _ in range(100):
            if (item := self.pipeline(self.get_data_info(index))) is not None:
                return item
        raise InputError(
            f'{self.images.path(index)}: the pipeline rejects this image. Does a crop need it to have boxes?'
        )

    def _without_empty_images(self) -> ImageSet:
        images = self.images.without_empty_images()
        empty = [os.fsdecode(path) for path in np.setdiff1d(self.images.paths, images.paths)]
        return replace(images, problems=(*images.problems, *left_out('image(s) have no box', empty)))
