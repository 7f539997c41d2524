"""mmengine pickles its log history into checkpoints. Older torch runs whatever a pickle asks for; 2.6 on refuses it.

Ours hold plain values only (see ``PlainCheckpointHook``). For other people's, such as mmdet's published ones, the
loader reads the tensors and plain values, and puts an inert placeholder wherever the file asks for code to be run.
"""

import pickle
import re
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any
from urllib.parse import urlparse

import safetensors.torch
import torch
from mmengine.runner import CheckpointLoader

from ..errors import InputError
from ..formats import CHECKPOINT, check_version

_PLAIN_DATA = re.compile(
    r'collections\.(OrderedDict|Counter)|(builtins|__builtin__)\.set'
    r'|torch\.(Size|[A-Z]\w+Storage)|torch\._utils\._rebuild_(tensor_v2|parameter)'
)


class DamagedCheckpoint(InputError):
    """A file cannot be read as a checkpoint."""


class Skipped:
    """Takes the place of a pickled class or function."""

    def __init__(self, *args: Any) -> None: ...

    def __setstate__(self, state: Any) -> None: ...


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(module, name) if _PLAIN_DATA.fullmatch(f'{module}.{name}') else Skipped


def _unpickle(file: IO[bytes], **options: Any) -> Any:
    return _Unpickler(file, **options).load()


def _load(path: Path, map_location: Any) -> Any:
    if path.suffix == '.safetensors':
        return safetensors.torch.load_file(path)
    zipped = zipfile.is_zipfile(path)
    if zipped and torch.__version__ >= '2.6':
        code = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        with torch.serialization.safe_globals([(Skipped, name) for name in code]):
            return torch.load(path, map_location, weights_only=True)
    # torch's own restricted loader cannot skip here. It would also run a TorchScript archive.
    if zipped:
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith('/constants.pkl') for name in archive.namelist()):
                raise ValueError('TorchScript')
    restricted = SimpleNamespace(__name__=__name__, Unpickler=_Unpickler, load=_unpickle)
    return torch.load(path, map_location, pickle_module=restricted, weights_only=False)


def load_file(filename: str | Path, map_location: Any = 'cpu') -> dict[str, Any]:
    path = Path(filename).expanduser()
    if not path.is_file():
        raise InputError(f'{path}: no such checkpoint.')
    try:
        stored = _load(path, map_location)
        meta = stored.get('meta') or {}
        meta.pop('config', None)  # mmengine would run this text when it resumes
    except (
        pickle.UnpicklingError,
        safetensors.SafetensorError,
        zipfile.BadZipFile,
        RuntimeError,
        EOFError,
        LookupError,
        ValueError,
        TypeError,
        OSError,
        AttributeError,
    ) as error:
        raise DamagedCheckpoint(
            f'{path} is not a checkpoint, is cut short, or cannot be read without running code.'
        ) from error
    check_version(meta, CHECKPOINT, path)
    return stored


def _load_url(url: str, model_dir: str | None = None, map_location: Any = None, progress: bool = True) -> Any:
    path = Path(model_dir or Path(torch.hub.get_dir(), 'checkpoints'), Path(urlparse(url).path).name)
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(path), progress=progress)
    return load_file(path, map_location)


def install() -> None:
    CheckpointLoader.register_scheme(prefixes='', loader=load_file, force=True)
    vars(sys.modules['mmengine.runner.checkpoint'])['load_url'] = _load_url  # behind http, torchvision and open-mmlab
