"""Writing a file so that it is whole or as it was, whatever happens meanwhile."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL = '.partial'


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """An error in writing, such as a full disk's, has no file name of its own."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), error.filename or str(path)) from error


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Gives a path to write to, which then takes the place of ``path``: if ``durable``, once it is on the disk."""
    partial = path.with_name(path.name + PARTIAL)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with naming(path):
            yield partial
            if durable:
                with partial.open('rb+') as file:
                    os.fsync(file.fileno())
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding='utf-8', errors='backslashreplace')  # a file's name need not be Unicode
