"""How large a label file may be. Each limit lies well above real data, and keeps a bad file from taking all memory."""

from pathlib import Path

from ...errors import InputError

SET_BYTES = 4 * 2**30
"""Of a JSON file, which holds a whole set's labels. BDD100K's largest has 1.4 GiB."""
FILE_BYTES = 64 * 2**20
"""Of any other label file or list."""
NESTING = 100
"""Of YAML and XML. JSON is refused at Python's recursion limit, which is higher."""


def check_size(path: Path, limit: int = FILE_BYTES) -> None:
    if (size := path.stat().st_size) > limit:
        raise InputError(f'{path} has {size >> 20} MiB, and the limit for such a file is {limit >> 20} MiB.')


def check_nesting(path: Path, depth: int) -> None:
    if depth > NESTING:
        raise InputError(f'{path} is nested more than {NESTING} levels deep, which is the limit.')
