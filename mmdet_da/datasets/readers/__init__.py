"""From a path to an ``ImageSet``: recognises the format and calls its reader."""

import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...extras import require
from ..image_set import ImageSet
from ..video import VIDEO_SUFFIXES, is_drawn_video
from . import cityscapes, json_formats, kitti, videos, voc, yolo
from .assembly import Entry, assemble
from .files import IMAGE_SUFFIXES, left_out, list_images, some, walk
from .splits import Split, of_split
from .yolo_settings import find_names

_FORMATS = 'COCO JSON, Pascal VOC XML, YOLO, KITTI, Cityscapes or BDD100K'


_remembered: ContextVar[dict[Any, ImageSet] | None] = ContextVar('remembered', default=None)


class NoLabels(InputError):
    """A folder holds no label file that a reader knows."""


@contextmanager
def remembering() -> Iterator[None]:
    """Within this, each set is read from disk once."""
    outer = _remembered.get()
    token = _remembered.set({} if outer is None else outer)
    try:
        yield
    finally:
        _remembered.reset(token)


def remembered(key: Hashable, make: Callable[[], ImageSet]) -> ImageSet:
    if (memory := _remembered.get()) is None:
        return make()
    if key not in memory:
        memory[key] = make()
    return memory[key]


def read_labelled(path: str | Path, split: Split = None, strict: bool = True) -> ImageSet:
    """Reads a labelled set.

    Args:
        split: Picks the training or the held-out split of a set that has several. None reads all.
        strict: False returns the set with its ``faults``, in place of raising them.
    """
    return _read(_labelled, path, split, strict)


def read_images(path: str | Path, split: Split = None, strict: bool = True) -> ImageSet:
    """Reads a folder of images, one image, or the images of a labelled set. No label has any effect on the result.

    A video, alone or in the folder, gives some of its frames.
    """
    return _read(_unlabelled, path, split, strict)


def read_images_and_videos(path: Path) -> tuple[list[Path], list[str], list[str]]:
    """Returns the files that ``read_images`` would take its images from, the problems and the faults."""
    images, found = _stills(_existing(path), None)
    drawn = list(filter(is_drawn_video, found))
    paths, problems = [own for own in found if own not in drawn], left_out('video(s) were drawn by mmdet-da', drawn)
    if images is None:
        if not paths:
            raise InputError(' '.join([f'{path}: no images.', *problems]))
        return paths, problems, []
    return [*map(images.path, range(len(images))), *paths], [*images.problems, *problems], list(images.faults)


def _existing(path: str | Path) -> Path:
    path = Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100  (links stay: labels may lie beside them)
    if not path.exists():
        raise InputError(f'{path}: no such file or folder.')
    return path


def _read(reader: Callable[[Path, Split], ImageSet], path: str | Path, split: Split, strict: bool) -> ImageSet:
    images = remembered((reader, _existing(path), split), lambda: reader(_existing(path), split))
    if strict and images.faults:
        first, *others = images.faults
        raise InputError(first + (f' `mmdet-da inspect` lists {len(others)} more.' if others else ''))
    return images


def _labelled(path: Path, split: Split) -> ImageSet:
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
            raise InputError(f'{path} holds several label files. Name one of them: {some(chosen)}.')
        return ImageSet.join([json_formats.read(file, labels=True) for file in chosen])
    if texts := kitti.find_annotations(files['.txt']):
        return kitti.read(path, of_split(texts, path, split))
    if naming := find_names(path):
        return yolo.read(path, naming, split, labels=True)
    hint = ' YOLO labels need a data.yaml or a classes.txt that names the classes.' if files['.txt'] else ''
    raise NoLabels(f'{path}: no labels in {_FORMATS} form.{hint}')


def _unlabelled(path: Path, split: Split) -> ImageSet:
    images, found = _stills(path, split)
    if images is not None and all(map(is_drawn_video, found)):
        return images
    frames = videos.read(found, path)
    if images is None:
        return frames
    # Beside images, a video that cannot be read stops nothing.
    return ImageSet.join([images, replace(frames, problems=(*frames.problems, *frames.faults), faults=())])


def _stills(path: Path, split: Split) -> tuple[ImageSet | None, list[Path]]:
    """The images, unless there are only videos, and the videos."""
    images: ImageSet | None
    found: list[Path] = []
    if path.is_file() and path.suffix.lower() in VIDEO_SUFFIXES:
        require('av', 'video')
        return None, [path]
    if path.is_file() and path.suffix.lower() in IMAGE_SUFFIXES:
        images = assemble('images', path, [Entry(path)])
    elif path.is_file():
        images = _read_file(path, split, labels=False)
    elif (path / 'ImageSets' / 'Main').is_dir():
        images = voc.read(path, split, labels=False)
    else:
        images, found = _read_folder(cityscapes.image_folder(path) if (path / 'gtFine').is_dir() else path, split)
    return None if images is None else images.subset(np.argsort(images.paths, kind='stable')), found


def _read_folder(folder: Path, split: Split) -> tuple[ImageSet | None, list[Path]]:
    problems: list[str] = []
    files = list_images(folder, problems, (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES))
    if split:
        chosen = of_split(files, folder, split)
        problems += left_out(f'image(s) are not in the {split} split', sorted(set(files).difference(chosen)))
        files = cityscapes.of_one_fog_level(chosen)
        problems += left_out('image(s) are of another fog level', sorted(set(chosen).difference(files)))
    found = [file for file in files if file.suffix.lower() in VIDEO_SUFFIXES]
    if found and len(found) == len(files):
        require('av', 'video')
        return None, found
    if found and not find_spec('av'):
        problems, found = problems + left_out("video(s) need `pip install 'mmdet_da[video]'`", found), []
    stills = (Entry(file) for file in files if file.suffix.lower() not in VIDEO_SUFFIXES)
    return assemble('images', folder, stills, problems=problems), found


def _read_file(path: Path, split: Split, labels: bool) -> ImageSet:
    suffix = path.suffix.lower()
    if suffix == '.json':
        return json_formats.read(path, labels)
    if suffix == '.txt' and 'ImageSets' in path.parts[-3:]:
        return voc.read(path, split, labels)
    if suffix in ('.yaml', '.yml', '.txt') and (naming := find_names(path)):
        return yolo.read(path, naming, split, labels)
    kind = NoLabels if suffix in (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES) else InputError
    raise kind(f'{path} is not a whole data set in {_FORMATS} form. Try the folder that holds it.')
