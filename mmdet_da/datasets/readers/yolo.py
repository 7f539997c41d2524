"""YOLO: a text file per image, and the classes' names in ``data.yaml`` or ``classes.txt``."""

from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from ...errors import InputError
from ..image_set import ImageSet
from .assembly import Box, Entry, assemble
from .files import list_images, parsing, read_lines, read_text, walk
from .limits import check_nesting
from .locate import locate
from .splits import NAMES, Split, of_split

_LISTS_OF_NAMES = ('classes.txt', 'obj.names', 'classes.names')


def find_names(path: Path) -> Path | None:
    """The file that names the classes: in the folder or up to two above it. A YAML file outranks a plain list."""
    if path.suffix.lower() in ('.yaml', '.yml'):
        return path
    folders = [path, *path.parents[:2]]
    lists = [
        folder / name for folder in (path, path / 'labels', _twin(path, 'images', 'labels')) for name in _LISTS_OF_NAMES
    ]
    for folder in folders:
        settings = [file for file in sorted(folder.glob('*.y*ml')) if file.is_file() and b'names' in file.read_bytes()]
        lists += [folder / name for name in _LISTS_OF_NAMES]
        # One in a folder further up belongs to this set only if the folders between are YOLO's own.
        if settings and (
            folder == path or path.is_file() or not any(file.is_file() for file in lists) or _inside(path, folder)
        ):
            return next((file for file in settings if file.stem == 'data'), settings[0])
    lists += sorted(path.glob('labels/*/classes.txt'))
    return next((file for file in lists if file.is_file()), None)


def read(path: Path, split: Split, labels: bool) -> ImageSet:
    naming = find_names(path)
    assert naming is not None
    settings = _settings(naming) if naming.suffix.lower() in ('.yaml', '.yml') else {'names': read_lines(naming)}
    folder = path if path.is_dir() else path.parent
    if path.suffix.lower() == '.txt' and path != naming:
        images = _listed(path)
    else:
        with parsing(naming, 'YOLO settings'):
            images = _declared(settings, folder, split) if naming.parent == folder else []
        pictures = _twin(folder, 'labels', 'images')
        images = images or [*of_split(list_images(pictures), pictures, split)]
    if not labels:
        return assemble('yolo', path, map(Entry, images))

    with parsing(naming, 'YOLO settings'):
        listed = settings['names']
        names = {
            int(key): name.strip() for key, name in (listed.items() if isinstance(listed, dict) else enumerate(listed))
        }
    texts = _label_files(images, folder)
    if images and not any(texts):
        raise InputError(f'{path}: none of the {len(images)} images has a YOLO label file.')
    entries = (
        Entry(image, _parse(text, names, naming) if text else (), relative=True)
        for image, text in zip(images, texts, strict=True)
    )
    return assemble('yolo', path, entries, names.values(), _problems(texts, names, naming))


def _inside(path: Path, folder: Path) -> bool:
    return {part.lower() for part in path.relative_to(folder).parts} <= {
        'images',
        'labels',
        *NAMES['train'],
        *NAMES['test'],
    }


def _settings(path: Path) -> dict[str, Any]:
    try:
        text, depth = read_text(path), 0
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            check_nesting(path, depth)
        settings = yaml.load(text, yaml.BaseLoader)  # everything is text: a class may be called "no"
    except yaml.YAMLError as error:
        raise InputError(f'{path}: not valid YAML: {error}') from None
    if not isinstance(settings, dict) or not isinstance(settings.get('names'), dict | list):
        raise InputError(f'{path}: no list of the classes under "names".')
    return settings


def _twin(path: Path, old: str, new: str) -> Path:
    """The path with its last folder named ``old`` renamed, if there is such a place."""
    parts = list(path.parts)
    if old in parts:
        parts[len(parts) - 1 - parts[::-1].index(old)] = new
    return Path(*parts) if Path(*parts).exists() else path


def _declared(settings: dict[str, Any], root: Path, split: Split) -> list[Path | str]:
    """The images that the YAML file gives for a split. Its paths often start with folders of another machine."""
    by_key = {}
    for key in (*NAMES['train'], *NAMES['test']):
        declared = settings.get(key) or []
        images: list[Path | str] = []
        for name in [declared] if isinstance(declared, str) else declared:
            parts = PureWindowsPath(name).parts
            endings = [Path(*parts[start:]) for start in range(len(parts)) if parts[start] not in ('..', '\\')]
            places = [root / ending for ending in endings] + [root / settings.get('path', '') / name]
            if place := next((place for place in places if place.exists()), None):
                images += list_images(place) if place.is_dir() else _listed(place)
        by_key[key] = images
    if split:
        return next((by_key[key] for key in NAMES[split] if by_key[key]), [])
    return list(dict.fromkeys(image for images in by_key.values() for image in images))


def _listed(listing: Path) -> list[Path | str]:
    return locate(read_lines(listing), [listing.parent], listing.parent)


def _label_files(images: list[Path | str], folder: Path) -> list[Path | None]:
    """In the ``labels`` twin of the image's folder or beside the image; failing that for all, anywhere by stem."""
    paths = [Path(image) for image in images]
    twins = {parent: _twin(parent, 'images', 'labels') for parent in {path.parent for path in paths}}
    texts = [
        next(
            (text for home in (twins[path.parent], path.parent) if (text := home / f'{path.stem}.txt').is_file()), None
        )
        for path in paths
    ]
    if not any(texts):
        files = list(walk(folder, '.txt'))
        by_stem = {file.stem: file for file in files}
        texts = [by_stem.get(path.stem) if len(by_stem) == len(files) else None for path in paths]
    return texts


def _parse(path: Path, names: dict[int, str], naming: Path) -> list[Box]:
    boxes: list[Box] = []
    for line in read_lines(path):
        try:
            label, *numbers = map(float, line.split())
            if len(numbers) in (4, 5):  # a fifth is a confidence
                x, y, width, height = numbers[:4]
                xs, ys = [x - width / 2, x + width / 2], [y - height / 2, y + height / 2]
            elif len(numbers) >= 6 and len(numbers) % 2 == 0:  # a polygon
                xs, ys = numbers[::2], numbers[1::2]
            else:
                raise ValueError
        except ValueError:
            raise InputError(f'{path}: the line {line[:80]!r} is not "class x y width height".') from None
        if label not in names:
            raise InputError(f'{path} has a box of class {label:g}, but {naming} names only the classes {list(names)}.')
        if max(*xs, *ys) > 2:
            raise InputError(f'{path}: the line {line[:80]!r} is in pixels; YOLO coordinates run from 0 to 1.')
        boxes.append((names[int(label)], min(xs), min(ys), max(xs), max(ys), False))
    return boxes


def _problems(texts: list[Path | None], names: dict[int, str], naming: Path) -> list[str]:
    problems, used = [], set(texts)
    if None in used:
        problems.append(f'{texts.count(None)} image(s) have no label file, and count as having no objects.')
    for folder in sorted({text.parent for text in used if text}):
        others = [file for file in sorted(folder.glob('[!.]*.txt')) if file not in used and file != naming]
        for file in (file for file in others if file.name == 'classes.txt' and read_lines(file) != [*names.values()]):
            problems.append(f'{file} disagrees with {naming.name}, whose names are used: {[*names.values()]}.')
        if orphans := [f for f in others if f.name != 'classes.txt' and f.read_bytes()[:1].isdigit()]:
            problems.append(f'{len(orphans)} label file(s) have no image and are left out, such as {orphans[0]}.')
    return problems
