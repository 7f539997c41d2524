"""The one in-memory form of a data set, whatever format it was read from."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class ImageSet:
    """N images and B boxes in a few flat arrays, which loader workers share without copying.

    Boxes are x1, y1, x2, y2 in pixels of the upright image, whose top left corner is (0, 0).
    """

    format: str
    classes: tuple[str, ...]
    paths: np.ndarray
    """(N,) encoded file names"""
    sizes: np.ndarray
    """(N, 2) width and height"""
    images: np.ndarray
    """(B,) each box's image, ascending"""
    boxes: np.ndarray
    """(B, 4)"""
    labels: np.ndarray
    """(B,) places in ``classes``"""
    ignored: np.ndarray
    """(B,) crowds and difficult objects: not trained on, and neither hit nor miss in a score"""
    problems: tuple[str, ...] = ()
    """What was odd and did not stop the reading."""

    def __len__(self) -> int:
        return len(self.paths)

    def path(self, image: int) -> Path:
        return Path(os.fsdecode(self.paths[image]))

    def boxes_of(self, image: int) -> slice:
        return slice(*np.searchsorted(self.images, np.array([image, image + 1], self.images.dtype)))

    def counts(self) -> dict[str, int]:
        """Boxes by class, without the ignored ones."""
        counts = np.bincount(self.labels[~self.ignored], minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))

    def relabelled(self, classes: Sequence[str], names: Mapping[str, str]) -> 'ImageSet':
        """With each class renamed by ``names`` to one of ``classes``. Boxes of any other class are dropped."""
        places = np.array([classes.index(names[name]) if name in names else -1 for name in self.classes], np.int64)
        labels = places[self.labels]
        return replace(self, classes=tuple(classes), labels=labels)._keep_boxes(labels >= 0)

    def without_empty_images(self) -> 'ImageSet':
        kept = np.unique(self.images[~self.ignored])
        subset = self._keep_boxes(np.isin(self.images, kept))
        return replace(
            subset, paths=self.paths[kept], sizes=self.sizes[kept], images=np.searchsorted(kept, subset.images)
        )

    def _keep_boxes(self, keep: np.ndarray) -> 'ImageSet':
        return replace(self, **{key: getattr(self, key)[keep] for key in ('images', 'boxes', 'labels', 'ignored')})

    @staticmethod
    def join(parts: Sequence['ImageSet']) -> 'ImageSet':
        classes = list(dict.fromkeys(name for part in parts for name in part.classes))
        parts = [part.relabelled(classes, {name: name for name in classes}) for part in parts]
        firsts = np.cumsum([0, *map(len, parts)])
        return ImageSet(
            format=', '.join(dict.fromkeys(part.format for part in parts)),
            classes=tuple(classes),
            images=np.concatenate([part.images + first for part, first in zip(parts, firsts, strict=False)]),
            problems=tuple(problem for part in parts for problem in part.problems),
            **{
                key: np.concatenate([getattr(part, key) for part in parts])
                for key in ('paths', 'sizes', 'boxes', 'labels', 'ignored')
            },
        )
