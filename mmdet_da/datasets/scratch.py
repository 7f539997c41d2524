"""Images that are made from the user's files for one command: tiles, and frames of videos."""

import tempfile
from pathlib import Path

from PIL import Image

from ..files import naming

PIXELS = 1_000_000_000
"""The most that are made from one set, which take 3 GB."""


class Scratch:
    """A temporary folder that goes when the last set of its images does."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix='mmdet_da-')

    def save(self, picture: Image.Image, stem: str) -> Path:
        """Without compression, which would take longer than reading the pixels a few times does."""
        path = Path(self._folder.name, f'{stem}.bmp')
        with naming(path):
            picture.save(path)
        return path
