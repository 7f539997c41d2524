"""KITTI: a text file per image, with a class name and fourteen numbers on each line."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ..image_set import ImageSet
from .assembly import Box, Entry, assemble
from .files import parsing, read_lines
from .locate import locate, unlabelled

_LINE = re.compile(rb'(\xef\xbb\xbf)?\s*[A-Za-z_][\w-]*([ \t]+-?[\d.]+){14}')


def find_annotations(texts: Sequence[Path]) -> list[Path]:
    """The text files of the folders that hold KITTI labels, which leaves out ``calib``."""
    folders: dict[Path, list[Path]] = {}
    for text in texts:
        folders.setdefault(text.parent, []).append(text)
    return [
        file
        for files in folders.values()
        if any(_LINE.match(file.read_bytes()) for file in files[:20])
        for file in files
        if not file.stem.lower().startswith(('readme', 'license', 'classes'))
    ]


def read(path: Path, annotations: Sequence[Path]) -> ImageSet:
    folder = annotations[0].parent
    root = path.parent if path.name.lower().startswith('label') else path
    homes = [folder.with_name('image_2'), folder.with_name('images'), folder]
    images = locate([f'{file.stem}.png' for file in annotations], homes, root)
    entries = (Entry(image, partial(_parse, file)) for image, file in zip(images, annotations, strict=True))
    return assemble('kitti', path, entries, problems=unlabelled(images))


def _parse(path: Path) -> list[Box]:
    boxes: list[Box] = []
    with parsing(path, 'KITTI'):
        for name, *fields in map(str.split, read_lines(path)):
            x1, y1, x2, y2 = map(float, fields[3:7])
            ignored = name.lower() == 'dontcare'
            boxes.append((None if ignored else name, x1, y1, x2, y2, ignored))
    return boxes
