"""The file that names a YOLO set's classes, and the folders that it lists."""

from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from ...errors import InputError
from .files import parsing, read_lines, read_text, some
from .limits import check_nesting
from .splits import NAMES

_LISTS_OF_NAMES = ('classes.txt', 'obj.names', 'classes.names')
_SPLITS = (*NAMES['train'], *NAMES['test'])


class Settings:
    """What a ``data.yaml`` or a plain list of classes says.

    Attributes:
        names: The classes by their number.
        keypoint_numbers: How many numbers follow the box in each row of a pose set.
        splits: Each split's folders and lists, as written.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        document = _document(path) if path.suffix.lower() in ('.yaml', '.yml') else {'names': read_lines(path)}
        with parsing(path, 'YOLO settings'):
            listed = document['names']
            pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
            self.names = {int(number): name.strip() for number, name in pairs}
            keypoints, numbers = map(int, document.get('kpt_shape') or (0, 0))
            self.keypoint_numbers = keypoints * numbers
            self._root = _texts(document.get('path') or '.')[0]
            self.splits = {key: own for key in _SPLITS if (own := _texts(document.get(key)))}

    def resolve(self, written: str) -> Path:
        """Where a split's folder or list is: as written if that exists, and else only where a moved set has it."""
        base = self._base()
        # Roboflow writes ../train/images for what lies beside the file.
        candidates = [base / Path(written).expanduser(), base / written.removeprefix('../'), *self._moved(written)]
        found = next((path for path in candidates if path.exists()), None)
        if found is None:
            raise InputError(f'{self.path} lists {written!r}, but there is no {candidates[0]}.')
        return found.resolve() if '..' in found.parts else found

    def _base(self) -> Path:
        """``path``, or this file's folder where ``path`` tells only of the machine on which the set was made."""
        folder, written = self.path.parent, self.path.parent / Path(self._root).expanduser()
        if written.is_dir():
            return written
        if moved := [path for path in self._moved(self._root) if path.is_dir()]:
            return moved[0]
        if _is_foreign(self._root) or written.parent == folder or not written.parent.is_dir():
            return folder
        raise InputError(f'{self.path} has the path {self._root!r}, but there is no {written}.')

    def _moved(self, written: str) -> list[Path]:
        """The endings of a path below this file's folder: after that folder's name, or any of another machine's."""
        folder, parts = self.path.parent, Path(written).parts
        starts = [index + 1 for index, part in enumerate(parts) if part == folder.name][-1:]
        if _is_foreign(written):
            starts += range(1, len(parts))
        return [folder.joinpath(*parts[start:]) for start in starts]


def _is_foreign(written: str) -> bool:
    """Whether a path is absolute, and not even its first two folders exist here."""
    parts = Path(written).parts
    return bool(PureWindowsPath(written).root) and not Path(*parts[:3]).exists()


def _texts(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [text.replace('\\', '/') for text in values if text not in (None, '', 'null', '~', 'None')]


def find_names(path: Path) -> Path | None:
    """The file that names the classes: in the folder or up to two above it. A YAML file outranks a plain list."""
    if path.suffix.lower() in ('.yaml', '.yml'):
        return path
    homes = (path, path / 'labels', twin(path, 'images', 'labels'))
    lists = [folder / name for folder in homes for name in _LISTS_OF_NAMES]
    for folder in [path, *path.parents[:2]]:
        settings = [
            file for file in sorted(folder.glob('[!.]*.y*ml')) if file.is_file() and b'names' in file.read_bytes()
        ]
        lists += [folder / name for name in _LISTS_OF_NAMES]
        # One in a folder further up belongs to this set only if the folders between are YOLO's own.
        if settings and (path.is_file() or not any(file.is_file() for file in lists) or _inside(path, folder)):
            chosen = [file for file in settings if file.stem == 'data'] or settings
            if len({file.read_bytes() for file in chosen}) > 1:
                raise InputError(f'{folder} holds several YOLO files. Name one of them: {some(chosen)}.')
            return chosen[0]
    lists += sorted(path.glob('labels/*/classes.txt'))
    return next((file for file in lists if file.is_file()), None)


def twin(path: Path, old: str, new: str) -> Path:
    """The path with its last folder named ``old`` renamed, if there is such a place."""
    parts = list(path.parts)
    if old in parts:
        parts[len(parts) - 1 - parts[::-1].index(old)] = new
    return Path(*parts) if Path(*parts).exists() else path


def _inside(path: Path, folder: Path) -> bool:
    return {part.lower() for part in path.relative_to(folder).parts} <= {'images', 'labels', *_SPLITS}


def _document(path: Path) -> dict[str, Any]:
    try:
        text, depth = read_text(path), 0
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            check_nesting(path, depth)
        document = yaml.load(text, yaml.BaseLoader)  # everything is text: a class may be called "no"
    except yaml.YAMLError as error:
        raise InputError(f'{path}: not valid YAML: {error}') from None
    if not isinstance(document, dict) or not isinstance(document.get('names'), dict | list):
        raise InputError(f'{path}: no list of the classes under "names".')
    return document
