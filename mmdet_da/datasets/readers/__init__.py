"""From a path to an ``ImageSet``."""

from pathlib import Path

from ...errors import InputError
from ..image_set import ImageSet
from . import coco
from .assembly import Entry, assemble
from .files import list_images


def read_labelled(path: Path) -> ImageSet:
    if not path.is_file():
        raise InputError(f'{path}: no such file.')
    return coco.read(path, True)


def read_images(path: Path) -> ImageSet:
    if not path.exists():
        raise InputError(f'{path}: no such file or folder.')
    if path.is_file():
        return coco.read(path, False)
    return assemble('images', path, (Entry(image) for image in list_images(path)))
