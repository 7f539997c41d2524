"""COCO and BDD100K, which share an extension."""

import json
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..image_set import ImageSet
from .assembly import Box, Entry, assemble, enclosing
from .files import parsing, read_text, some
from .limits import SET_BYTES
from .locate import locate

# BDD100K renamed some classes in 2020, and has others that are neither a hit nor a miss.
_BDD_NAMES = {'pedestrian': 'person', 'motor': 'motorcycle', 'bike': 'bicycle'}
_BDD_IGNORED = {'other person': 'person', 'other vehicle': 'car', 'trailer': 'truck'}
_GENERIC_WORDS = re.compile(r'^((instances|annotations?|person_keypoints|bdd100k|labels|images|det|coco)[_-])+')


def is_labels(path: Path) -> bool:
    """Tells label files from the notes and settings that tools leave beside them."""
    with path.open('rb') as file:
        start = file.read(1 << 20)
    return bool(re.search(rb'"(file_name|category_id|box2d|poly2d)"\s*:|"images"\s*:\s*\[', start))


def read(path: Path, labels: bool) -> ImageSet:
    with parsing(path, 'JSON'):
        document = json.loads(read_text(path, SET_BYTES), object_hook=_compact)
    if isinstance(document, dict) and 'frames' not in document:
        with parsing(path, 'COCO'):
            return _read_coco(path, document, labels)
    with parsing(path, 'BDD100K (a COCO file is an object with "images", not a list)'):
        return _read_bdd(path, document['frames'] if isinstance(document, dict) else document, labels)


def _compact(record: dict[str, Any]) -> Any:
    """Shrinks each annotation as it is parsed: a million dicts with their polygons would take gigabytes."""
    if 'image_id' in record and 'category_id' in record:
        ignored = record.get('iscrowd') in (1, '1') or record.get('ignore') in (1, '1')
        attributes = record.get('attributes')
        degrees = attributes.get('rotation') if isinstance(attributes, dict) else None  # as CVAT writes it
        return record['image_id'], record['category_id'], ignored, degrees, *(record.get('bbox') or ())
    record.pop('poly2d', None)
    return record


def _locate(path: Path, names: list[str]) -> list[Path | str]:
    """Beside the file, as the names are written; else in the folder that the file is named after."""
    root = next((p.parent for p in path.parents[:2] if p.name.lower() in ('annotations', 'labels')), path.parent)
    stems = dict.fromkeys([path.stem, _GENERIC_WORDS.sub('', path.stem)])
    named = [parent / stem for parent in (root, root / 'images', root / 'images' / '100k') for stem in stems]
    named = [folder for folder in named if folder.is_dir() and folder.name.lower() not in ('annotations', 'labels')]
    # What else lies in a folder of sets belongs to another of them.
    homes = [path.parent, root, *named] if named else [path.parent, root, root / 'images']
    return locate(names, homes, named[0] if len(named) == 1 else root)


def _read_coco(path: Path, document: dict[str, Any], labels: bool) -> ImageSet:
    images = {str(image['id']): image for image in document['images']}
    if len(images) < len(document['images']):
        raise InputError(f'{path}: several images have the same id.')
    categories = document['categories'] if labels else []
    names = {str(category['id']): str(category['name']).strip() for category in categories}
    if nameless := [own['id'] for own in categories if own['name'] is None or not names[str(own['id'])]]:
        raise InputError(f'{path}: the category {nameless[0]!r} has no name.')
    if len({(str(category['id']), category['name']) for category in categories}) > len(names):
        raise InputError(f'{path}: several categories have the same id.')

    boxes: dict[str, list[Box]] = defaultdict(list)
    annotations, boxless = document.pop('annotations') if labels else [], []
    while annotations:  # each is freed as its box is made
        annotation = annotations.pop()
        if not isinstance(annotation, tuple):
            raise InputError(f'{path}: an annotation has no image_id or no category_id: {str(annotation)[:200]}')
        image, category, ignored, degrees, *bbox = annotation
        if str(image) not in images or str(category) not in names:
            raise InputError(
                f'{path}: an annotation is of image {image!r} and category {category!r}; one is not listed.'
            )
        if bbox:
            x, y, width, height = map(float, bbox)
            corners = enclosing((x, y, x + width, y + height), float(degrees or 0))
            boxes[str(image)].append((names[str(category)], *corners, ignored))
        else:
            boxless.append(images[str(image)]['file_name'])

    files = _locate(path, [image['file_name'] for image in images.values()])
    entries = (
        Entry(file, boxes.pop(key, [])[::-1], Entry.stated(image.get('width'), image.get('height')), id=image['id'])
        for file, (key, image) in zip(files, images.items(), strict=True)
    )
    # Roboflow lists its project as the parent of every class. A parent that has boxes is added when they are met.
    parents = {c.get('supercategory') for c in categories if c.get('supercategory') != c['name']}
    found = assemble('coco', path, entries, (name for name in names.values() if name not in parents), _boxless(boxless))
    # Where that parent has the name of a class, the class comes later.
    return replace(found, category_ids={names[str(category['id'])]: category['id'] for category in categories})


def _read_bdd(path: Path, frames: list[dict[str, Any]], labels: bool) -> ImageSet:
    entries, boxless = [], []
    for file, frame in zip(_locate(path, [frame['name'] for frame in frames]), frames, strict=True):
        boxes: list[Box] = []
        for label in (frame.get('labels') or []) if labels else []:
            if not label.get('box2d'):
                boxless.append(frame['name'])
                continue
            name, (x1, y1, x2, y2) = label['category'], (float(label['box2d'][key]) for key in ('x1', 'y1', 'x2', 'y2'))
            ignored = name in _BDD_IGNORED or bool((label.get('attributes') or {}).get('crowd'))
            boxes.append((_BDD_IGNORED.get(name) or _BDD_NAMES.get(name, name), x1, y1, x2, y2, ignored))
        entries.append(Entry(file, boxes))
    return assemble('bdd100k', path, entries, problems=_boxless(boxless))


def _boxless(images: list[str]) -> list[str]:
    return [f'{len(images)} label(s) have no box and are left out, in {some(sorted(set(images)))}.'] if images else []
