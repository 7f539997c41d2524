"""Images translated into the other domain's look, as HTCN trains on beside the originals."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import InputError
from .image_set import ImageSet
from .readers import read_images

_CYCLEGAN = re.compile(r'_(fake|real|rec|idt)(_[AB])?$')


def translated(originals: ImageSet, folder: Path) -> ImageSet:
    """The translation of each original, by its stem, with the original's boxes scaled to its size."""
    pictures = read_images(folder, split=None)
    by_stem: dict[str, list[int]] = {}
    for index in range(len(pictures)):
        stem = pictures.path(index).stem
        suffix = _CYCLEGAN.search(stem)
        if suffix is None or suffix[1] == 'fake':
            by_stem.setdefault(_CYCLEGAN.sub('', stem), []).append(index)

    stems = [originals.path(index).stem for index in range(len(originals))]
    if len(set(stems)) < len(stems):
        raise InputError(f'{folder}: translations are matched by file name, and some originals share theirs.')
    for stem in stems:
        if len(by_stem.get(stem, ())) != 1:
            names = [os.fspath(pictures.path(index)) for index in by_stem.get(stem, ())]
            raise InputError(f'{folder} must hold one translation of {stem!r}, and has {names or "none"}.')
    chosen = [by_stem[stem][0] for stem in stems]
    scales = np.tile(pictures.sizes[chosen] / originals.sizes, 2).astype(np.float32)
    boxes = originals.boxes * scales[originals.images]
    return replace(originals, paths=pictures.paths[chosen], sizes=pictures.sizes[chosen], boxes=boxes, problems=())
