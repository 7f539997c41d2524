"""Writes detections and their images as a data set, for a person to correct. What they have corrected is kept."""

import io
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from PIL import Image

from ..datasets.decoding import decode, reads_alike_everywhere
from ..datasets.writers import WRITERS, Labelled
from ..errors import InputError, unknown
from ..files import PARTIAL, naming, replacing
from .journal import Record, detections_of

_ODD = re.compile(r'[^\w.-]')  # in a name, these trouble lists of images and XML


class PreLabels:
    """A data set in ``folder``. A hidden file there has a line for each file that was written: its digest and its path.

    Raises:
        InputError: If the folder has labels or images of this layout that are not as they were written.
    """

    def __init__(self, folder: Path, format: str, classes: Sequence[str], inputs: Sequence[Path]) -> None:
        if format not in WRITERS:
            raise unknown('format', format, WRITERS)
        self.folder, self.writer, self.classes = folder, WRITERS[format], list(classes)
        self.ledger = folder / '.pre-labels.txt'
        if not {path.resolve() for path in self._earlier()}.isdisjoint(path.resolve() for path in inputs):
            raise InputError(f'The data set in {folder} would replace the images that it copies. Choose another --out.')

    def write(self, named: Iterable[tuple[str, Record, Path | Image.Image]], score: float) -> None:
        """Takes the place of the earlier set, with each image under the stem that comes with it."""
        for path in self._earlier():  # again, since predicting has taken time
            path.unlink()
        self.ledger.unlink(missing_ok=True)
        images = []
        for stem, record, image in named:
            suffix, content = _portable(image)
            self._add(f'{self.writer.image_folder}/{stem}{suffix}', content)
            found = detections_of(record, self.classes, score)
            objects = [own for own in found if own.box[2] > own.box[0] and own.box[3] > own.box[1]]
            images.append(Labelled(stem + suffix, record['width'], record['height'], objects))
        for name, text in self.writer.texts(images, self.classes).items():
            self._add(name, text.encode())

    def _earlier(self) -> list[Path]:
        """The files of an earlier set, all of which must be as they were written."""
        digests = defaultdict(set)
        with suppress(FileNotFoundError):
            for digest, _, name in (line.partition(' ') for line in self.ledger.read_text('utf-8').splitlines()):
                digests[name].add(digest)
        names = [*digests, self.writer.image_folder, *self.writer.texts([Labelled('a', 1, 1, [])], self.classes)]
        tops = [self.folder / top for top in {name.partition('/')[0] for name in names} - {'', '.', '..'}]
        files = sorted(path for top in tops for path in (top, *top.rglob('*')) if path.is_symlink() or path.is_file())
        for path in files:
            name = path.relative_to(self.folder).as_posix()
            cut_short = name.endswith(PARTIAL) and name.removesuffix(PARTIAL) in digests
            if path.is_symlink() or not (cut_short or _digest(path.read_bytes()) in digests.get(name, ())):
                raise InputError(f'{path} has been changed, or mmdet-da did not write it. Choose another --out.')
        return files

    def _add(self, name: str, content: bytes) -> None:
        with naming(self.ledger), self.ledger.open('a', encoding='utf-8') as ledger:
            ledger.write(f'{_digest(content)} {name}\n')
        with replacing(self.folder / name, durable=False) as partial:
            partial.write_bytes(content)


def flat(name: str) -> str:
    """A path as one file name that every tool takes."""
    return _ODD.sub('_', name).lstrip('.')[-200:]


def _portable(image: Path | Image.Image) -> tuple[str, bytes]:
    """The file itself, or else a PNG of what the detector saw, so that no tool shows other pixels under the boxes."""
    if isinstance(image, Path) and reads_alike_everywhere(image):
        return image.suffix.lower(), image.read_bytes()
    picture = decode(image) if isinstance(image, Path) else image
    picture.save(buffer := io.BytesIO(), 'PNG', compress_level=1)
    return '.png', buffer.getvalue()


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:20]
