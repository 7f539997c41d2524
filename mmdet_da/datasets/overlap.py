"""Images that are in two sets."""

import hashlib
from collections import defaultdict
from functools import cache
from pathlib import Path

from .image_set import ImageSet


def shared_images(training: ImageSet, test: ImageSet) -> list[Path]:
    """The test images whose file is a training image's, or a copy of it under any name."""

    @cache
    def digest(path: Path) -> bytes:
        return hashlib.sha256(path.read_bytes()).digest()

    by_length = defaultdict(set)
    for path in map(training.path, range(len(training))):
        by_length[path.stat().st_size].add(path)

    @cache
    def digests(length: int) -> set[bytes]:
        return set(map(digest, by_length[length]))

    lengths = {path: path.stat().st_size for path in map(test.path, range(len(test)))}
    return [
        path
        for path, length in lengths.items()
        if path in by_length[length] or (by_length[length] and digest(path) in digests(length))
    ]
