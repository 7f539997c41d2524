"""Finding and opening the files that a data set is made of."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path, PureWindowsPath

from ...errors import InputError

IMAGE_SUFFIXES = ('.jpg', '.jpeg', '.png', '.bmp', '.tif', '.tiff', '.webp')


def walk(folder: Path, suffixes: str | tuple[str, ...]) -> Iterator[Path]:
    """The files below a folder, in a fixed order, without hidden ones and the copies that macOS and Synology leave."""
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = Path(parent).resolve()
        if real in visited:  # a link that leads back
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(('.', '__MACOSX', '@eaDir')))
        directory = Path(parent)
        yield from (directory / n for n in sorted(names) if n.lower().endswith(suffixes) and not n.startswith('.'))


def list_images(folder: Path) -> list[Path]:
    return list(walk(folder, IMAGE_SUFFIXES))


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding='utf-8-sig')
    except UnicodeDecodeError as error:
        raise InputError(f'{path}: not UTF-8 text (byte {error.start}). Save it as UTF-8.') from None


class ImageFinder:
    """Finds the image that a label file names, though the name comes from another machine or has another extension.

    Args:
        folders: Where names are tried as they stand, in order.
        root: Failing that, the folder whose images are searched by stem; the longest shared ending of a path wins.
    """

    def __init__(self, folders: Sequence[Path], root: Path) -> None:
        self.folders = [folder for folder in dict.fromkeys(folders) if folder.is_dir()]
        self.root = root

    def __call__(self, name: str) -> Path | None:
        name = name.replace('\\', '/')
        for folder in self.folders:
            if (path := folder / name).is_file():
                return path
        wanted = PureWindowsPath(name)
        stem = wanted.stem if wanted.suffix.lower() in IMAGE_SUFFIXES else wanted.name
        ranked = sorted((self._likeness(path, wanted), path) for path in self._by_stem.get(stem.casefold(), ()))
        if len(ranked) > 1 and ranked[-1][0] == ranked[-2][0]:
            raise InputError(f'The labels name the image {name!r}, which could be {ranked[-2][1]} or {ranked[-1][1]}.')
        return ranked[-1][1] if ranked else None

    def _likeness(self, path: Path, wanted: PureWindowsPath) -> tuple[int, int, bool]:
        shared = len(os.path.commonprefix([path.parent.parts[::-1], wanted.parent.parts[::-1]]))
        preference = -self.folders.index(path.parent) if path.parent in self.folders else -len(self.folders)
        return shared, preference, path.suffix.lower() == wanted.suffix.lower()

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        by_stem = defaultdict(list)
        for path in list_images(self.root):
            by_stem[path.stem.casefold()].append(path)
        return by_stem
