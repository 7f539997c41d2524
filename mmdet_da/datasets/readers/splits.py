"""Keeps a data set's training images apart from its held-out ones."""

import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal

from .files import IMAGE_SUFFIXES

Split = Literal['train', 'test'] | None

NAMES = {'train': ('trainval', 'train', 'training'), 'test': ('test', 'val', 'valid', 'validation', 'testing')}
"""What data sets call each split, in order of preference."""


def of_split(files: Sequence[Path], root: Path, split: Split, by_name: bool = False) -> list[Path]:
    """The files of a split, if their folders below ``root`` (or with ``by_name`` their own names) tell two apart."""

    @cache
    def named(path: Path) -> frozenset[str]:
        parts = path.relative_to(root).parts if path.is_relative_to(root) else ()
        words = {re.sub(r'\d+$', '', part.lower()) for part in parts}
        if by_name:
            words.update(re.findall('[a-z]+', path.stem.lower()))
        return frozenset(words.intersection([*NAMES['train'], *NAMES['test']]))

    if split is None:
        return list(files)
    names = [named(file if by_name else file.parent) for file in files]
    present = frozenset().union(*names)
    wanted = next((name for name in NAMES[split] if name in present), None)
    if wanted is None or len(present) < 2:
        return list(files)
    return [file for file, own in zip(files, names, strict=True) if wanted in own]


def may_have_held_out_split(path: Path) -> bool:
    """From names alone, which is far quicker than reading a large set once per split."""
    if path.is_file():
        return path.suffix.lower() in ('.yaml', '.yml')
    names = (name.lower() for _, folders, files in os.walk(path) for name in (*folders, *files))
    return any(word in name for name in names if not name.endswith(IMAGE_SUFFIXES) for word in ('test', 'val'))
