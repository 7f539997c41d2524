"""COCO JSON."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..image_set import ImageSet
from .assembly import Box, Entry, assemble
from .files import ImageFinder, read_text


def _compact(record: dict[str, Any]) -> Any:
    """Shrinks each annotation as it is parsed: a million dicts with their polygons would take gigabytes."""
    if 'image_id' in record and 'category_id' in record:
        return record['image_id'], record['category_id'], record.get('iscrowd') or record.get('ignore'), record.get('bbox')
    return record


def read(path: Path, labels: bool) -> ImageSet:
    try:
        document = json.loads(read_text(path), object_hook=_compact)
    except json.JSONDecodeError as error:
        raise InputError(f'{path}: not valid JSON, or cut short ({error}).') from None
    folder = path.parent
    find = ImageFinder([folder, folder / 'images', folder / path.stem], folder)
    names = {c['id']: c['name'] for c in document['categories']} if labels else {}
    boxes: dict[Any, list[Box]] = defaultdict(list)
    for image, category, crowd, (x, y, width, height) in document['annotations'] if labels else ():
        boxes[image].append((names[category], x, y, x + width, y + height, bool(crowd)))
    entries = (
        Entry(find(image['file_name']) or image['file_name'], boxes[image['id']], (image['width'], image['height']))
        for image in document['images']
    )
    return assemble('coco', path, entries, names.values())
