"""Label files in the layouts that labelling tools import. Each writer returns their texts, by path in the set."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from xml.etree import ElementTree

import yaml

from ..structures import Detection


class Labelled(NamedTuple):
    name: str
    """Of the image's file. No two have the same stem."""
    width: int
    height: int
    objects: Sequence[Detection]

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem


class Writer(NamedTuple):
    image_folder: str
    texts: Callable[[Sequence[Labelled], Sequence[str]], dict[str, str]]


def _coco(images: Sequence[Labelled], classes: Sequence[str]) -> dict[str, str]:
    annotations: list[dict[str, Any]] = []
    for number, image in enumerate(images, 1):
        for _, label, score, (x1, y1, x2, y2) in image.objects:
            width, height = round(x2 - x1, 2), round(y2 - y1, 2)
            ids = dict(id=len(annotations) + 1, image_id=number, category_id=label + 1)
            annotations.append(
                dict(ids, bbox=[x1, y1, width, height], area=width * height, iscrowd=0, segmentation=[], score=score)
            )
    document = dict(
        info=dict(description='Model-labelled by mmdet_da'),
        images=[dict(id=n, file_name=own.name, width=own.width, height=own.height) for n, own in enumerate(images, 1)],
        annotations=annotations,
        categories=[dict(id=number, name=name) for number, name in enumerate(classes, 1)],
    )
    return {'annotations/instances_default.json': json.dumps(document) + '\n'}


def _yolo(images: Sequence[Labelled], classes: Sequence[str]) -> dict[str, str]:
    settings = dict(train='images', val='images', names=dict(enumerate(classes)))  # Ultralytics insists on both splits
    texts = {'data.yaml': yaml.safe_dump(settings, allow_unicode=True), 'classes.txt': _lines(classes)}
    for image in images:
        rows, width, height = [], image.width, image.height
        for _, label, _, (x1, y1, x2, y2) in image.objects:
            shares = (x1 + x2) / 2 / width, (y1 + y2) / 2 / height, (x2 - x1) / width, (y2 - y1) / height
            rows.append(' '.join([str(label), *(f'{share:.7f}' for share in shares)]))
        texts[f'labels/{image.stem}.txt'] = _lines(rows)
    return texts


def _voc(images: Sequence[Labelled], classes: Sequence[str]) -> dict[str, str]:
    """With decimals, and so measured from the image's corner."""
    texts = {'labelmap.txt': _lines([f'{name}:::' for name in classes])}
    texts['ImageSets/Main/default.txt'] = _lines([image.stem for image in images])
    for image in images:
        size = dict(width=image.width, height=image.height, depth=3)
        root = _element('annotation', dict(filename=image.name, size=size))
        for own in image.objects:
            sides = {key: f'{side:.2f}' for key, side in zip(('xmin', 'ymin', 'xmax', 'ymax'), own.box, strict=True)}
            root.append(_element('object', dict(name=own.name, difficult=0, bndbox=sides)))
        texts[f'Annotations/{image.stem}.xml'] = ElementTree.tostring(root, 'unicode') + '\n'
    return texts


def _element(tag: str, content: Any) -> ElementTree.Element:
    element = ElementTree.Element(tag)
    if isinstance(content, Mapping):
        element.extend([_element(*child) for child in content.items()])
    else:
        element.text = str(content)
    return element


def _lines(rows: Sequence[str]) -> str:
    return ''.join(' '.join(row.splitlines()) + '\n' for row in rows)


WRITERS = dict(coco=Writer('images', _coco), yolo=Writer('images', _yolo), voc=Writer('JPEGImages', _voc))
