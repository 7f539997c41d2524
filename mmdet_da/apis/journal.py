"""What ``predict`` has finished, kept as it goes so that no way of ending loses it."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..files import naming, write_text
from ..structures import Detection

Record = dict[str, Any]


def detections_of(record: Record, classes: Sequence[str], score: float) -> list[Detection]:
    """Those that score this or more."""
    kept = (own for own in record['detections'] if own['score'] >= score)
    return [Detection(own['class'], classes.index(own['class']), own['score'], own['box']) for own in kept]


def digest(*settings: Any) -> str:
    """Of the settings that a record depends on. A path among them counts with its file's length and time."""
    states = [
        (str(own), own.stat().st_size, own.stat().st_mtime_ns) if isinstance(own, Path) else own for own in settings
    ]
    return hashlib.sha256(ascii(states).encode()).hexdigest()[:20]


class Journal:
    """Hidden files in the output folder, with a line per image: a digest of what made its record, and the record.

    Each rank appends to a file of its own.
    """

    def __init__(self, folder: Path, rank: int | None = None) -> None:
        self.path = folder / ('.predictions.jsonl' if rank is None else f'.predictions.{rank}.jsonl')

    def read(self) -> dict[str, Record]:
        """Those of all ranks."""
        records = {}
        for path in self._files():
            with path.open('rb') as file:
                for line in file:
                    with suppress(ValueError):  # a kill may have cut the last one short
                        key, record = json.loads(line)
                        records[key] = record
        return records

    def rewrite(self, kept: dict[str, Record]) -> None:
        """Drops all records but these."""
        write_text(self.path, ''.join(_line(*pair) for pair in kept.items()))
        for path in set(self._files()) - {self.path}:
            path.unlink()

    @contextmanager
    def appending(self) -> Iterator[Any]:
        """Yields a function that adds a record under its digest."""
        with naming(self.path), self.path.open('ab', buffering=0) as file:
            yield lambda key, record: file.write(_line(key, record).encode())

    def _files(self) -> list[Path]:
        return [*self.path.parent.glob('.predictions.jsonl'), *self.path.parent.glob('.predictions.[0-9]*.jsonl')]


def _line(key: str, record: Record) -> str:
    return json.dumps([key, record]) + '\n'
