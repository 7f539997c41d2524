"""COCO and BDD100K, which share an extension."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..image_set import ImageSet
from .assembly import Box, Entry, assemble
from .files import parsing, read_text
from .limits import SET_BYTES
from .locate import locate

# BDD100K renamed some classes in 2020, and has others that are neither a hit nor a miss.
_BDD_NAMES = {'pedestrian': 'person', 'motor': 'motorcycle', 'bike': 'bicycle'}
_BDD_IGNORED = {'other person': 'person', 'other vehicle': 'car', 'trailer': 'truck'}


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
        return record['image_id'], record['category_id'], ignored, *(record.get('bbox') or ())
    record.pop('poly2d', None)
    return record


def _locate(path: Path, names: list[str]) -> list[Path | str]:
    root = next((p.parent for p in path.parents[:2] if p.name.lower() in ('annotations', 'labels')), path.parent)
    split = path.stem.rpartition('_')[2]  # instances_train2017
    homes = [
        root / split,
        root / 'images' / split,
        root / 'images' / '100k' / split,
        path.parent,
        root,
        root / 'images',
    ]
    return locate(names, homes, root)


def _read_coco(path: Path, document: dict[str, Any], labels: bool) -> ImageSet:
    images = {str(image['id']): image for image in document['images']}
    if len(images) < len(document['images']):
        raise InputError(f'{path}: several images have the same id.')
    categories = document['categories'] if labels else []
    names = {str(category['id']): str(category['name']).strip() for category in categories}
    if len({(str(category['id']), category['name']) for category in categories}) > len(names):
        raise InputError(f'{path}: several categories have the same id.')

    boxes: dict[str, list[Box]] = defaultdict(list)
    annotations, boxless = document.pop('annotations') if labels else [], 0
    while annotations:  # each is freed as its box is made
        annotation = annotations.pop()
        if not isinstance(annotation, tuple):
            raise InputError(f'{path}: an annotation has no image_id or no category_id: {str(annotation)[:200]}')
        image, category, ignored, *bbox = annotation
        if str(image) not in images or str(category) not in names:
            raise InputError(
                f'{path}: an annotation is of image {image!r} and category {category!r}; one is not listed.'
            )
        if bbox:
            x, y, width, height = map(float, bbox)
            boxes[str(image)].append((names[str(category)], x, y, x + width, y + height, ignored))
        else:
            boxless += 1

    files = _locate(path, [image['file_name'] for image in images.values()])
    entries = (
        Entry(file, boxes.pop(key, [])[::-1], Entry.stated(image.get('width'), image.get('height')))
        for file, (key, image) in zip(files, images.items(), strict=True)
    )
    # Roboflow lists its project as the parent of every class. A parent that has boxes is added when they are met.
    parents = {c.get('supercategory') for c in categories if c.get('supercategory') != c['name']}
    return assemble('coco', path, entries, (name for name in names.values() if name not in parents), _boxless(boxless))


def _read_bdd(path: Path, frames: list[dict[str, Any]], labels: bool) -> ImageSet:
    entries, boxless = [], 0
    for file, frame in zip(_locate(path, [frame['name'] for frame in frames]), frames, strict=True):
        boxes: list[Box] = []
        for label in (frame.get('labels') or []) if labels else []:
            if not label.get('box2d'):
                boxless += 1
                continue
            name, (x1, y1, x2, y2) = label['category'], (float(label['box2d'][key]) for key in ('x1', 'y1', 'x2', 'y2'))
            ignored = name in _BDD_IGNORED or bool((label.get('attributes') or {}).get('crowd'))
            boxes.append((_BDD_IGNORED.get(name) or _BDD_NAMES.get(name, name), x1, y1, x2, y2, ignored))
        entries.append(Entry(file, boxes))
    return assemble('bdd100k', path, entries, problems=_boxless(boxless))


def _boxless(count: int) -> list[str]:
    return [f'{count} label(s) have no box and are left out.'] if count else []
