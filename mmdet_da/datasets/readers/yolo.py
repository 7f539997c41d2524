"""YOLO: a text file per image, and the classes' names in ``data.yaml`` or ``classes.txt``."""

from functools import cache, partial
from pathlib import Path

from ...errors import InputError
from ..image_set import ImageSet
from .assembly import Box, Entry, assemble
from .files import folded, left_out, list_images, parsing, read_lines, some, walk
from .locate import locate
from .splits import NAMES, Split, of_split
from .yolo_settings import Settings, twin


def read(path: Path, naming: Path, split: Split, labels: bool) -> ImageSet:
    """``path`` is a folder, a list of images, or ``naming``: the file that names the classes."""
    settings, folder = Settings(naming), path if path.is_dir() else path.parent
    problems: list[str] = []
    if path.suffix.lower() == '.txt' and path != naming:
        images = _listed(path)
    elif settings.splits and naming.parent == folder:
        images = _declared(settings, split, problems)
    else:
        pictures = twin(folder, 'labels', 'images')
        images = [*of_split(list_images(pictures, problems), pictures, split)]
    if not labels:
        return assemble('yolo', path, map(Entry, images), problems=problems)

    texts = _label_files(images, folder)
    if images and not any(texts):
        raise InputError(f'{path}: none of the {len(images)} images has a YOLO label file.')
    entries = (
        Entry(image, partial(_parse, text, settings) if text else (), relative=True)
        for image, text in zip(images, texts, strict=True)
    )
    return assemble('yolo', path, entries, settings.names.values(), problems + _problems(images, texts, settings))


def _declared(settings: Settings, split: Split, problems: list[str]) -> list[Path | str]:
    """The images of a split. Where all are read, one that is missing beside others is only a problem."""
    keys = [key for key in NAMES.get(split or '', ()) if key in settings.splits][:1] or settings.splits
    images: list[Path | str] = []
    errors = []
    for written in dict.fromkeys(written for key in keys for written in settings.splits[key]):
        try:
            found = settings.resolve(written)
            images += list_images(found, problems) if found.is_dir() else _listed(found)
        except InputError as error:
            errors.append(error)
    if errors and (split or not images):
        raise errors[0]
    problems += [f'{error} A run that needs this split stops.' for error in errors]
    return list(dict.fromkeys(images))


def _listed(listing: Path) -> list[Path | str]:
    return locate(read_lines(listing), [listing.parent], listing.parent)


def _label_files(images: list[Path | str], folder: Path) -> list[Path | None]:
    """In the ``labels`` twin of the image's folder or beside the image; failing that for all, in ``folder`` by stem."""

    @cache
    def texts_for(parent: Path) -> dict[str, Path]:
        homes = [home for home in (parent, twin(parent, 'images', 'labels')) if home.is_dir()]
        files = [file for home in homes for file in home.iterdir() if file.suffix.lower() == '.txt']
        return {folded(file.stem): file for file in files} | {file.stem: file for file in files}

    paths = [Path(image) for image in images]
    texts = [texts_for(path.parent).get(path.stem) or texts_for(path.parent).get(folded(path.stem)) for path in paths]
    if not any(texts) and all(path.is_relative_to(folder) for path in paths):
        files = list(walk(folder, '.txt'))
        by_stem = {file.stem: file for file in files}
        owned = {path.stem for path in set(list_images(folder)).difference(paths)}  # by another split's images
        if len(by_stem) == len(files):
            texts = [None if path.stem in owned else by_stem.get(path.stem) for path in paths]
    return texts


def _parse(path: Path, settings: Settings) -> list[Box]:
    boxes: list[Box] = []
    with parsing(path, 'YOLO'):
        lines = read_lines(path)
    for line in lines:
        try:
            label, *numbers = map(float, line.split())
            xs, ys = _outline(numbers, settings.keypoint_numbers)
        except ValueError:
            raise InputError(f'{path}: the line {line[:80]!r} is not "class x y width height".') from None
        if label not in settings.names:
            raise InputError(
                f'{path} has a box of class {label:g}, but {settings.path} names only {list(settings.names)}.'
            )
        if max(*xs, *ys) > 2:
            raise InputError(f'{path}: the line {line[:80]!r} is in pixels; YOLO coordinates run from 0 to 1.')
        boxes.append((settings.names[int(label)], min(xs), min(ys), max(xs), max(ys), False))
    return boxes


def _outline(numbers: list[float], keypoint_numbers: int) -> tuple[list[float], list[float]]:
    """The x and the y of a row's corners. A box may be followed by a confidence or by keypoints."""
    extra = numbers[4:]
    flags = set(extra[2::3]) if len(extra) % 3 == 0 else set()
    # Without kpt_shape, visibility flags give a pose away. A polygon has an even count, and no coordinate of 2.
    has_flags = flags <= {0, 1, 2} and bool(flags) and (2 in flags or len(extra) % 2 == 1)
    has_confidence = len(extra) == 1 and 0 <= extra[0] <= 1
    if len(extra) in (0, keypoint_numbers) or has_flags or has_confidence:
        x, y, width, height = numbers[:4]
        return [x - width / 2, x + width / 2], [y - height / 2, y + height / 2]
    if keypoint_numbers or len(numbers) % 2:
        raise ValueError
    return numbers[::2], numbers[1::2]


def _problems(images: list[Path | str], texts: list[Path | None], settings: Settings) -> list[str]:
    problems, used, names = [], set(texts), list(settings.names.values())
    if bare := [image for image, text in zip(images, texts, strict=True) if text is None]:
        problems.append(f'{len(bare)} image(s) have no label file, and count as having no objects: {some(bare)}.')
    for folder in sorted({text.parent for text in used if text}):
        others = [file for file in sorted(folder.glob('[!.]*.txt')) if file not in used and file != settings.path]
        for file in others:
            if file.name == 'classes.txt' and read_lines(file) != names:
                problems.append(f'{file} disagrees with {settings.path.name}, whose names are used: {names}.')
        rows = [
            f for f in others if f.name != 'classes.txt' and f.read_bytes().lstrip(b'\xef\xbb\xbf \n')[:1].isdigit()
        ]
        problems += left_out('label file(s) have no image', rows)
    return problems
