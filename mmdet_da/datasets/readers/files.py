"""Listing and opening the files that a data set is made of."""

import mimetypes
import os
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ...errors import InputError
from .limits import FILE_BYTES, check_size

IMAGE_SUFFIXES = (
    *('.jpg', '.jpeg', '.jpe', '.jfif', '.mpo', '.png', '.bmp', '.tif', '.tiff', '.webp', '.gif'),
    *('.heic', '.heif', '.avif', '.jp2', '.pgm', '.ppm', '.pbm', '.pnm'),
)
_UNREAD_IMAGES = ('.dng', '.cr2', '.cr3', '.nef', '.arw', '.raf', '.orf', '.rw2', '.jxl', '.exr', '.psd', '.dcm')
_EXAMPLES = 3


def some(items: Sequence[object]) -> str:
    """Names the first few, for a message."""
    return ', '.join(map(str, items[:_EXAMPLES])) + ', …' * (len(items) > _EXAMPLES)


def left_out(what: str, items: Sequence[object]) -> list[str]:
    """A problem that counts and names the items, if there are any."""
    return [f'{len(items)} {what} and are left out: {some(items)}.'] if items else []


def folded(name: str) -> str:
    """A name as macOS and Windows compare it: whatever its case, and however its accents are composed."""
    return unicodedata.normalize('NFC', name).casefold()


def walk(folder: Path, suffixes: str | tuple[str, ...], problems: list[str] | None = None) -> Iterator[Path]:
    """Yields the files below a folder in a fixed order, without hidden ones and the copies of macOS and Synology.

    Args:
        problems: Gets the folders that cannot be listed.
    """
    visited: set[Path] = set()
    errors: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=errors.append, followlinks=True):
        directory = Path(parent)
        if directory.resolve() in visited:  # a link that leads back
            folders.clear()
            continue
        visited.add(directory.resolve())
        folders[:] = sorted(name for name in folders if not name.startswith(('.', '__MACOSX', '@eaDir')))
        yield from (directory / n for n in sorted(names) if n.lower().endswith(suffixes) and not n.startswith('.'))
    if problems is not None:
        problems += left_out('folder(s) cannot be listed', [error.filename for error in errors])


def list_images(
    folder: Path, problems: list[str] | None = None, suffixes: tuple[str, ...] = IMAGE_SUFFIXES
) -> list[Path]:
    """The images below a folder. ``problems`` gets the pictures and videos of other formats, as in ``walk``."""
    images, others = [], []
    for path in walk(folder, '', problems):
        suffix = path.suffix.lower()
        if suffix in suffixes:
            images.append(path)
        elif suffix in _UNREAD_IMAGES or mimetypes.types_map.get(suffix, '').startswith(('image/', 'video/')):
            others.append(path)
    if problems is not None:
        problems += left_out('picture(s) or video(s) are in a format that is not read', others)
    return images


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
    except MemoryError:
        raise InputError(f'{path} has {path.stat().st_size >> 20} MiB: not enough memory to read it.') from None
    except OSError as error:
        raise InputError(f'{path} cannot be read: {error.strerror or error}.') from None
    except (ValueError, TypeError, AttributeError, IndexError, SyntaxError, OverflowError) as error:
        raise InputError(f'{path}: not valid {format}, or cut short: {error}.') from None
