"""Cityscapes and Foggy Cityscapes. A box is the visible extent of an instance in ``gtFine``'s instance map."""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import find_objects

from ...errors import InputError, unknown
from ..decoding import read_header
from ..image_set import ImageSet
from .assembly import Box, Entry, assemble
from .files import parsing, walk
from .splits import Split

CLASSES = {24: 'person', 25: 'rider', 26: 'car', 27: 'truck', 28: 'bus', 31: 'train', 32: 'motorcycle', 33: 'bicycle'}
FOG_LEVELS = (0.005, 0.01, 0.02)
GROUPS = ('ignore', 'object', 'drop')
"""What becomes of a region that holds several objects of a class, too close to be told apart."""

_CLEAR, _FOGGY, _MAP = 'leftImg8bit', 'leftImg8bit_foggy', '_gtFine_instanceIds.png'


def find_root(path: Path) -> Path | None:
    """The folder that holds ``gtFine``, if ``path`` is it or lies in one of the data set's own folders."""
    above = [folder.parent for folder in (path, *path.parents[:2]) if folder.name in ('gtFine', _CLEAR, _FOGGY)]
    return next((root for root in (path, *above) if (root / 'gtFine').is_dir()), None)


def image_folder(root: Path) -> Path:
    return root / (_FOGGY if (root / _FOGGY).is_dir() and not (root / _CLEAR).is_dir() else _CLEAR)


def endings(fog_levels: Sequence[float]) -> tuple[str, ...]:
    """Of the images' names. No level means clear weather."""
    return tuple(f'_{_FOGGY}_beta_{level}.png' for level in fog_levels) or (f'_{_CLEAR}.png',)


def of_one_fog_level(files: Sequence[Path]) -> list[Path]:
    """Keeps only the densest fog where Foggy Cityscapes' images of several levels lie together."""
    levels = [re.search(rf'_{_FOGGY}_beta_(0\.\d+)\.', file.name) for file in files]
    densest = max((float(level[1]) for level in levels if level), default=None)
    return [file for file, level in zip(files, levels, strict=True) if not level or float(level[1]) == densest]


def read(path: Path, split: Split, fog_levels: Sequence[float] = (0.02,), groups: str = 'ignore') -> ImageSet:
    """``fog_levels`` apply if ``path`` leads to the foggy images. The held-out split is ``val``: ``test`` is blank."""
    root = find_root(path)
    if root is None:
        raise InputError(f'{path}: no gtFine folder beside the images.')
    if groups not in GROUPS:
        raise unknown('treatment of group regions', groups, GROUPS)
    top, *below = path.relative_to(root).parts or ('gtFine',)
    pictures = image_folder(root) if top == 'gtFine' else root / top
    splits = [name for name in ('train', 'val') if (root / 'gtFine' / name).is_dir()]
    wanted = [name for name in splits if name == {'train': 'train', 'test': 'val', None: name}[split]] or splits
    maps = [
        file for part in ([Path(*below)] if below else wanted) for file in walk(root / 'gtFine' / part, _MAP.lower())
    ]
    if not maps:
        raise InputError(f'{path}: no *{_MAP} files under {root / "gtFine"}.')

    entries = []
    for file, (size, regions) in zip(maps, _measure_all(maps), strict=True):
        boxes: list[Box] = [
            (name, x1, y1, x2, y2, group and groups == 'ignore')
            for name, x1, y1, x2, y2, group in regions
            if not (group and groups == 'drop')
        ]
        for ending in endings(fog_levels if pictures.name == _FOGGY else ()):
            image = pictures / file.parent.relative_to(root / 'gtFine') / file.name.replace(_MAP, ending)
            entries.append(Entry(image if image.is_file() else str(image), boxes, (size[0], size[1])))
    return assemble('cityscapes', path, entries, CLASSES.values())


def cache_folder() -> Path:
    return Path(os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache', 'mmdet_da')


def _measure(path: Path) -> tuple[Sequence[int], list[Box]]:
    """A map's size, and its regions with whether each is a group: 26001 is a car, and 26 a group of cars."""
    read_header(path)  # for its limit
    with parsing(path, 'PNG'), Image.open(path) as image:
        ids = np.asarray(image).astype(np.int32)
    boxes: list[Box] = []
    for number, extent in enumerate(find_objects(ids), start=1):
        if extent and (name := CLASSES.get(number // 1000 or number)):
            rows, columns = extent
            boxes.append((name, columns.start, rows.start, columns.stop, rows.stop, number < 1000))
    return ids.shape[::-1], boxes


def _measure_all(maps: Sequence[Path]) -> list[tuple[Sequence[int], list[Box]]]:
    """Decoding thousands of maps takes a minute, so the boxes are kept until one of the files changes."""
    state = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in maps]
    folder = cache_folder()
    cache = folder / f'cityscapes-{hashlib.sha256(repr(state).encode()).hexdigest()[:32]}.json'
    with suppress(OSError, ValueError):
        return json.loads(cache.read_bytes())
    with ThreadPoolExecutor() as pool:
        measured = list(pool.map(_measure, maps))
    with suppress(OSError):  # a read-only home only costs time
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile('w', dir=folder, delete=False) as file:
            json.dump(measured, file)
        Path(file.name).replace(cache)
    return measured
