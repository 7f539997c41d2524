"""The versions of what users store. ``tests/stored`` has a sample of each, which every release must open."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .errors import InputError

CHECKPOINT = 1
"""Of checkpoints and of exported weights, under ``meta``."""
RESULTS = 1
ONNX = 1
"""Of an ONNX export's inputs, outputs and metadata."""


def check_version(stored: Mapping[str, Any], known: int, path: Path) -> None:
    if (version := stored.get('format_version', known)) not in range(1, known + 1):
        raise InputError(
            f'{path} has format version {version}, and this release reads up to {known}. Upgrade mmdet_da.'
        )
