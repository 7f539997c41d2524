"""Pascal VOC XML: the devkit's layout, or XML files anywhere among their images."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from ...errors import InputError
from ..image_set import ImageSet
from .assembly import Box, Entry, assemble, enclosing
from .files import left_out, list_images, parsing, read_lines, walk
from .limits import check_nesting, check_size
from .locate import locate, unlabelled
from .splits import NAMES, Split, of_split


class _Annotation(NamedTuple):
    filename: str
    boxes: list[Box]
    size: tuple[int, int] | None
    has_decimals: bool


def is_annotation(path: Path) -> bool:
    with path.open('rb') as file:
        start = file.read(4096)
    return b'<annotation>' in start or b'<annotation ' in start


def read(path: Path, split: Split, labels: bool = True) -> ImageSet:
    """``path`` is a folder or a list under ``ImageSets``. Difficult objects are ignored in the test split only."""
    if path.is_file():
        root, lists = next(parent.parent for parent in path.parents if parent.name == 'ImageSets'), [path]
    else:
        root = path.parent if path.name.lower() == 'annotations' else path
        lists = _lists(root, split)
    homes = [root / 'JPEGImages', root / 'images', root]
    names = list(dict.fromkeys(name for listing in lists for name in _listed(listing)))
    if not labels:
        files = locate(names, homes, root) if lists else list_images(root / 'JPEGImages')
        return assemble('voc', path, map(Entry, files))

    problems: list[str] = []
    if lists:
        candidates = [root / 'Annotations' / f'{name}.xml' for name in names]
    else:
        is_voc = {file: is_annotation(file) for file in of_split(list(walk(path, '.xml', problems)), path, split)}
        candidates = [file for file in is_voc if is_voc[file]]
        problems += left_out('XML file(s) are not VOC labels', [file for file in is_voc if not is_voc[file]])
    annotations, parsed, faults = [], [], []
    for file in candidates:
        try:
            parsed.append(_parse(file, ignore_difficult=split == 'test'))
            annotations.append(file)
        except InputError as error:
            faults.append(str(error))
    # The devkit counts pixels from 1, both ends included. Tools that measure from the corner write zeros or decimals.
    from_zero = any(min(box[1:3]) <= 0 for own in parsed for box in own.boxes)
    entries = [
        Entry(image, own.boxes if from_zero or own.has_decimals else list(map(_from_one, own.boxes)), own.size)
        for image, own in zip(_images(annotations, parsed, homes, root), parsed, strict=True)
    ]
    if not (lists or faults):
        problems += unlabelled([entry.path for entry in entries])
    return assemble('voc', path, entries, problems=problems, faults=faults)


def _lists(root: Path, split: Split) -> list[Path]:
    """A folder with lists is read through them: ``Annotations`` can hold files with dummy boxes too."""
    lists = {key: [root / 'ImageSets' / 'Main' / f'{name}.txt' for name in names] for key, names in NAMES.items()}
    present = {key: [file for file in files if file.is_file()] for key, files in lists.items()}
    return (present[split][:1] if split else []) or present['train'] + present['test']


def _listed(listing: Path) -> list[str]:
    """Per-class lists mark each image with 1, 0 or -1; Sim10k's can carry the extension."""
    lines = (line for line in read_lines(listing) if not line.endswith(' -1'))
    return [line.removesuffix(' 1').removesuffix(' 0').strip().removesuffix('.jpg') for line in lines]


def _from_one(box: Box) -> Box:
    name, x1, y1, x2, y2, ignored = box
    return (name, x1 - 1, y1 - 1, x2, y2, ignored) if x1 < x2 and y1 < y2 else box


def _parse(path: Path, ignore_difficult: bool) -> _Annotation:
    if not path.is_file():
        raise InputError(f'{path} is in the list of images, but there is no such file.')
    boxes: list[Box] = []
    decimals = False
    with parsing(path, 'Pascal VOC XML'):
        document = _document(path)
        for element in document.findall('object'):
            (x1, y1, x2, y2), own_decimals = _corners(element)
            decimals |= own_decimals
            difficult = element.findtext('difficult', '').strip().lower() in ('1', 'true')
            boxes.append((_text(element, 'name'), x1, y1, x2, y2, difficult and ignore_difficult))
        size = Entry.stated(*(document.findtext(f'size/{side}', '').strip() for side in ('width', 'height')))
    return _Annotation(document.findtext('filename', '').strip() or path.stem, boxes, size, decimals)


def _corners(element: ElementTree.Element) -> tuple[tuple[float, float, float, float], bool]:
    """An object's upright box, and whether it is written with decimals. CVAT and roLabelImg can turn boxes."""
    if (turned := element.find('robndbox')) is not None:
        x, y, width, height, radians = (float(_text(turned, key)) for key in ('cx', 'cy', 'w', 'h', 'angle'))
        return enclosing((x - width / 2, y - height / 2, x + width / 2, y + height / 2), math.degrees(radians)), True
    texts = [_text(element.find('bndbox'), key) for key in ('xmin', 'ymin', 'xmax', 'ymax')]
    degrees = float(element.findtext("attributes/attribute[name='rotation']/value") or 0)
    return enclosing(list(map(float, texts)), degrees), '.' in ''.join(texts)


def _document(path: Path) -> ElementTree.Element:
    check_size(path)
    depth = 0
    with path.open('rb') as file:
        for event, element in ElementTree.iterparse(file, ('start', 'end')):  # noqa: B007
            depth += 1 if event == 'start' else -1
            check_nesting(path, depth)
    return element  # the root ends last


def _text(element: ElementTree.Element | None, key: str) -> str:
    if element is None or not (text := element.findtext(key, '').strip()):
        raise KeyError(key)
    return text


def _images(
    annotations: Sequence[Path], parsed: Sequence[_Annotation], homes: list[Path], root: Path
) -> list[Path | str]:
    """By the XML file's own name first: the name inside it goes stale when files are renamed."""
    names = [file.relative_to(root).with_suffix('.jpg').as_posix() for file in annotations]
    images = locate([name.removeprefix('Annotations/').removeprefix('annotations/') for name in names], homes, root)
    lost = [index for index, image in enumerate(images) if isinstance(image, str)]
    for index, image in zip(lost, locate([parsed[index].filename for index in lost], homes, root), strict=True):
        images[index] = image
    return images
