"""The one in-memory form of a data set, whatever format it was read from."""

import hashlib
import os
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from .scratch import Scratch

ANY_CLASS = -1
"""The label of a region that is ignored for every class, as KITTI's DontCare is."""
WHOLE = 0.4
"""With less of its box in a view or a tile, an object is ignored there."""
MOST_EMPTY = 0.2
"""The share of views or tiles that may be of images without an object."""

_PER_IMAGE, _PER_BOX = ('paths', 'sizes', 'ids'), ('images', 'boxes', 'labels', 'ignored')
_HASHED_FILES, _HASHED_BYTES = 256, 1 << 20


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
    ids: np.ndarray
    """(N,) a COCO file's own ids; in other formats, the images are numbered from 0"""
    images: np.ndarray
    """(B,) each box's image, ascending"""
    boxes: np.ndarray
    """(B, 4)"""
    labels: np.ndarray
    """(B,) indices into ``classes``, or ``ANY_CLASS``"""
    ignored: np.ndarray
    """(B,) crowds and difficult objects: neither object nor background in training, neither hit nor miss in a score"""
    category_ids: Mapping[str, int | str] = field(default_factory=dict)
    """A COCO file's own id for each class."""
    problems: tuple[str, ...] = ()
    """What is odd and does not stop a run."""
    faults: tuple[str, ...] = ()
    """What would stop a run. The images that it concerns are not in the set."""
    scratch: tuple[Scratch, ...] = ()
    """The temporary folders that some of the files are in, and that last as long as this set."""

    def __len__(self) -> int:
        return len(self.paths)

    def path(self, image: int) -> Path:
        return Path(os.fsdecode(self.paths[image]))

    def boxes_of(self, image: int) -> slice:
        return slice(*np.searchsorted(self.images, np.array([image, image + 1], self.images.dtype)))

    def spread(self, count: int) -> list[int]:
        """The indices of up to ``count`` images, evenly spaced over the set."""
        return np.unique(np.linspace(0, len(self) - 1, min(count, len(self))).astype(int)).tolist()

    def counts(self) -> dict[str, int]:
        """Boxes by class, without the ignored ones."""
        counts = np.bincount(self.labels[~self.ignored], minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))

    def most_objects(self) -> int:
        """The count of boxes in the most crowded image."""
        return int(np.bincount(self.images[~self.ignored]).max(initial=0))

    def fingerprint(self) -> str:
        """A digest that changes with the labels and the files, and stays when their folder is moved.

        It covers every file's name and length, and the content of a few hundred.
        """
        digest = hashlib.sha256()
        for column in (self.sizes, *(getattr(self, key) for key in _PER_BOX)):
            digest.update(column.astype(np.float64).tobytes())
        for path in map(self.path, range(len(self))):
            digest.update(os.fsencode(f'{unicodedata.normalize("NFC", path.name)}/{path.stat().st_size}/'))
        for image in self.spread(_HASHED_FILES):
            with self.path(image).open('rb') as file:
                digest.update(file.read(_HASHED_BYTES))
        return digest.hexdigest()[:16]

    def relabelled(self, classes: Sequence[str], names: Mapping[str, str]) -> 'ImageSet':
        """With each class renamed by ``names`` to one of ``classes``. Boxes of any other class are dropped."""
        dropped = ANY_CLASS - 1
        indices = [classes.index(names[name]) if name in names else dropped for name in self.classes]
        labels = np.array([*indices, ANY_CLASS], np.int64)[self.labels]
        ids = {names[name]: own for name, own in reversed(list(self.category_ids.items())) if name in names}
        return replace(self, classes=tuple(classes), labels=labels, category_ids=ids)._keep_boxes(labels != dropped)

    def without_empty_images(self) -> 'ImageSet':
        return self.subset(np.unique(self.images[~self.ignored]))

    def subset(self, kept: np.ndarray) -> 'ImageSet':
        """Only the images of these indices, which ascend unless the set has no boxes."""
        subset = self._keep_boxes(np.isin(self.images, kept))
        columns = {key: getattr(self, key)[kept] for key in _PER_IMAGE}
        return replace(subset, images=np.searchsorted(kept, subset.images), **columns)

    def _keep_boxes(self, keep: np.ndarray) -> 'ImageSet':
        return replace(self, **{key: getattr(self, key)[keep] for key in _PER_BOX})

    @staticmethod
    def join(parts: Sequence['ImageSet']) -> 'ImageSet':
        """One set of several. The images are numbered anew if their ids clash."""
        classes = list(dict.fromkeys(name for part in parts for name in part.classes))
        parts = [part.relabelled(classes, {name: name for name in classes}) for part in parts]
        columns = {key: np.concatenate([getattr(part, key) for part in parts]) for key in (*_PER_IMAGE, *_PER_BOX)}
        firsts = np.cumsum([0, *map(len, parts)])
        columns['images'] = columns['images'] + np.repeat(firsts[:-1], [len(part.images) for part in parts])
        if len(np.unique(columns['ids'])) < firsts[-1]:
            columns['ids'] = np.arange(firsts[-1])
        return ImageSet(
            format=', '.join(dict.fromkeys(part.format for part in parts)),
            classes=tuple(classes),
            category_ids=parts[0].category_ids if all(p.category_ids == parts[0].category_ids for p in parts) else {},
            problems=tuple(problem for part in parts for problem in part.problems),
            faults=tuple(fault for part in parts for fault in part.faults),
            scratch=tuple(folder for part in parts for folder in part.scratch),
            **columns,
        )
