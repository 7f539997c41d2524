"""mmengine pickles its log history into checkpoints, and torch 2.6 and later refuse to load them.

Ours hold plain values only (see ``PlainCheckpointHook``). For other people's, such as mmdet's published ones, the local
loader reads the tensors and plain values, and puts an inert placeholder wherever the file asks for code to be run.
"""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch
from mmengine.runner import CheckpointLoader

from ..errors import InputError

_CAN_SKIP_CODE = hasattr(torch.serialization, 'get_unsafe_globals_in_checkpoint')


class Skipped:
    """Takes the place of a pickled class or function."""

    def __init__(self, *args: Any) -> None: ...

    def __setstate__(self, state: Any) -> None: ...


def load_file(filename: str | Path, map_location: Any = 'cpu') -> dict[str, Any]:
    path = Path(filename).expanduser()
    if not path.is_file():
        raise InputError(f'{path}: no such checkpoint.')
    try:
        if not _CAN_SKIP_CODE:
            return torch.load(path, map_location=map_location)
        code = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else []
        with torch.serialization.safe_globals([(Skipped, name) for name in code]):
            return torch.load(path, map_location=map_location, weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, IndexError, KeyError, ValueError) as error:
        raise InputError(
            f'{path} is not a checkpoint, is cut short, or cannot be read without running code.'
        ) from error


def install() -> None:
    if _CAN_SKIP_CODE:
        CheckpointLoader.register_scheme(prefixes='', loader=load_file, force=True)
