"""Listing and opening the files that a data set is made of."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...errors import InputError
from .limits import FILE_BYTES, check_size

IMAGE_SUFFIXES = ('.jpg', '.jpeg', '.jfif', '.png', '.bmp', '.tif', '.tiff', '.webp')


def walk(folder: Path, suffixes: str | tuple[str, ...]) -> Iterator[Path]:
    """The files below a folder, in a fixed order, without hidden ones and the copies that macOS and Synology leave."""
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        directory = Path(parent)
        if directory.resolve() in visited:  # a link that leads back
            folders.clear()
            continue
        visited.add(directory.resolve())
        folders[:] = sorted(name for name in folders if not name.startswith(('.', '__MACOSX', '@eaDir')))
        yield from (directory / n for n in sorted(names) if n.lower().endswith(suffixes) and not n.startswith('.'))


def list_images(folder: Path) -> list[Path]:
    return list(walk(folder, IMAGE_SUFFIXES))


def read_text(path: Path, limit: int = FILE_BYTES) -> str:
    check_size(path, limit)
    try:
        return path.read_text(encoding='utf-8-sig')
    except UnicodeDecodeError as error:
        raise InputError(f'{path}: not UTF-8 text (byte {error.start}). Save it as UTF-8.') from None


def read_lines(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


@contextmanager
def parsing(path: Path, format: str) -> Iterator[None]:
    """Turns whatever a malformed file makes a reader trip over into a message that names the file."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f'{path}: not valid {format}: {error} is missing.') from None
    except RecursionError:
        raise InputError(f'{path}: nested more deeply than any {format} file of labels.') from None
    except (ValueError, TypeError, AttributeError, IndexError, SyntaxError, OverflowError, OSError) as error:
        raise InputError(f'{path}: not valid {format}, or cut short: {error}.') from None
