"""From a path to an ``ImageSet``: recognises the format and calls its reader."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..image_set import ImageSet
from . import cityscapes, json_formats, kitti, voc, yolo
from .assembly import Entry, assemble
from .files import IMAGE_SUFFIXES, list_images, walk
from .splits import Split, of_split

_FORMATS = 'COCO JSON, Pascal VOC XML, YOLO, KITTI, Cityscapes or BDD100K'


Reader = Callable[..., ImageSet]
_remembered: ContextVar[dict[Any, ImageSet] | None] = ContextVar('remembered', default=None)


@contextmanager
def remembering() -> Iterator[None]:
    """Within this, each set is read from disk once."""
    token = _remembered.set({})
    try:
        yield
    finally:
        _remembered.reset(token)


def _once(reader: Callable[[Path, Split], ImageSet]) -> Reader:
    @wraps(reader)
    def read(path: str | Path, split: Split = None) -> ImageSet:
        path = Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100  (links stay: labels may lie beside them)
        if not path.exists():
            raise InputError(f'{path}: no such file or folder.')
        memory = _remembered.get()
        if memory is None:
            return reader(path, split)
        if (reader, path, split) not in memory:
            memory[reader, path, split] = reader(path, split)
        return memory[reader, path, split]

    return read


@_once
def read_labelled(path: Path, split: Split = None) -> ImageSet:
    """Reads a labelled set. If it has several splits, ``split`` picks the training or the held-out one; None is all."""
    if path.is_file():
        return _read_file(path, split, labels=True)
    if cityscapes.find_root(path):
        return cityscapes.read(path, split)
    files: dict[str, list[Path]] = {'.xml': [], '.json': [], '.txt': []}
    for file in walk(path, tuple(files)):
        files[file.suffix.lower()].append(file)
    if any(map(voc.is_annotation, files['.xml'][:10])):
        return voc.read(path, split)
    if documents := [file for file in files['.json'] if json_formats.is_labels(file)]:
        chosen = of_split(documents, path, split, by_name=True)
        if split and len(chosen) > 1:
            raise InputError(f'{path} holds several label files. Name one of them: {", ".join(map(str, chosen[:5]))}.')
        return ImageSet.join([json_formats.read(file, labels=True) for file in chosen])
    if texts := kitti.find_annotations(files['.txt']):
        return kitti.read(path, of_split(texts, path, split))
    if yolo.find_names(path):
        return yolo.read(path, split, labels=True)
    hint = ' YOLO labels need a data.yaml or a classes.txt that names the classes.' if files['.txt'] else ''
    raise NoLabels(f'{path}: no labels in {_FORMATS} form.{hint}')


@_once
def read_images(path: Path, split: Split = None) -> ImageSet:
    """Reads a folder of images, one image, or the images of a labelled set. No label has any effect on the result."""
    if path.is_file() and path.suffix.lower() not in IMAGE_SUFFIXES:
        images = _read_file(path, split, labels=False)
    elif (path / 'ImageSets' / 'Main').is_dir():
        images = voc.read(path, split, labels=False)
    else:
        folder = cityscapes.image_folder(path) if (path / 'gtFine').is_dir() else path
        files = [path] if path.is_file() else of_split(list_images(folder), folder, split)
        images = assemble('images', path, map(Entry, files))
    order = np.argsort(images.paths, kind='stable')
    return replace(images, paths=images.paths[order], sizes=images.sizes[order])


class NoLabels(InputError):
    """A folder holds no label file that a reader knows."""


def _read_file(path: Path, split: Split, labels: bool) -> ImageSet:
    suffix = path.suffix.lower()
    if suffix == '.json':
        return json_formats.read(path, labels)
    if suffix == '.txt' and 'ImageSets' in path.parts[-3:]:
        return voc.read(path, split, labels)
    if suffix in ('.yaml', '.yml', '.txt') and yolo.find_names(path):
        return yolo.read(path, split, labels)
    raise InputError(f'{path} is not a whole data set in {_FORMATS} form. Try the folder that holds it.')
