"""No command replaces a file that this package did not write. Each kind of output tells its own by its content."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..datasets.decoding import read_header
from ..errors import InputError
from ..visualization.pages import SIGNATURES

_START = 8192


def claim(path: Path, is_ours: Callable[[Path], bool]) -> Path:
    """Returns the path if nothing is there, or a file that may be replaced."""
    if path.is_symlink() or (path.exists() and not (path.is_file() and is_ours(path))):
        raise InputError(f'{path} would be overwritten, and mmdet-da did not write it. Choose another place.')
    return path


def start_of(path: Path) -> str:
    with path.open('rb') as file:
        return file.read(_START).decode(errors='replace').replace('\r\n', '\n')


def is_page(path: Path) -> bool:
    return any(signature in start_of(path) for signature in SIGNATURES)


def is_drawing(path: Path) -> bool:
    with suppress(InputError):
        return read_header(path).is_drawing
    return False


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder, and keeps other commands out of it. The lock ends with the process, however that ends."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f'{folder} is a file, not a folder.')
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / '.mmdet-da.lock').acquire(timeout=0)
    except Timeout:
        raise InputError(f'{folder} is in use by another command. Wait for it, or choose another folder.') from None
    with lock:
        yield
