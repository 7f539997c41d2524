"""What ``predict`` has finished, kept as it goes so that no way of ending loses it."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..files import naming, write_text

Record = dict[str, Any]


def digest(*settings: Any) -> str:
    """Of the settings that a record depends on. A path among them counts with its file's length and time."""
    states = [
        (str(own), own.stat().st_size, own.stat().st_mtime_ns) if isinstance(own, Path) else own for own in settings
    ]
    return hashlib.sha256(ascii(states).encode()).hexdigest()[:20]


class Journal:
    """A hidden file in the output folder, with a line per image: a digest of what made its record, and the record."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / '.predictions.jsonl'

    def read(self) -> dict[str, Record]:
        records = {}
        with suppress(FileNotFoundError), self.path.open('rb') as file:
            for line in file:
                with suppress(ValueError):  # a kill may have cut the last one short
                    key, record = json.loads(line)
                    records[key] = record
        return records

    @contextmanager
    def rewritten(self, kept: dict[str, Record]) -> Iterator[Any]:
        """Drops all records but these, and yields a function that adds one under its digest."""
        write_text(self.path, ''.join(_line(*pair) for pair in kept.items()))
        with naming(self.path), self.path.open('ab', buffering=0) as file:
            yield lambda key, record: file.write(_line(key, record).encode())


def _line(key: str, record: Record) -> str:
    return json.dumps([key, record]) + '\n'
