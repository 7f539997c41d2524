"""mmengine refuses a config two of whose bases have a key in common, and every method has ``method`` and ``adapters``.

Such bases are joined here as ``--method a+b`` joins them. Every config that mmengine reads without this stays as it is.
"""

import os
import re
from contextvars import ContextVar
from typing import Any

from mmengine.config import Config, ConfigDict

from ..methods import combine

_stock = Config._file2dict
_in_place_of_files: ContextVar[dict[str, Any] | None] = ContextVar('in_place_of_files', default=None)


def _file2dict(filename: str, *args: Any, **kwargs: Any) -> tuple[dict[str, Any], str, dict[str, str]]:
    if (read := (_in_place_of_files.get() or {}).get(os.path.abspath(filename))) is not None:  # noqa: PTH100
        return read
    try:
        return _stock(filename, *args, **kwargs)
    except KeyError as error:
        if not re.search(r"Duplicate key.*'(method|adapters)'", str(error)):
            raise
    located = [Config._get_cfg_path(base, filename) for base in Config._get_base_files(filename)]
    bases = {os.path.abspath(path): _file2dict(path, *args, **kwargs) for path, _ in located}  # noqa: PTH100
    joined = combine([settings for settings, _, _ in bases.values()])
    # The first base stands for all of them.
    token = _in_place_of_files.set(
        {path: (ConfigDict({} if n else joined), *bases[path][1:]) for n, path in enumerate(bases)}
    )
    try:
        return _stock(filename, *args, **kwargs)
    finally:
        _in_place_of_files.reset(token)


def install() -> None:
    Config._file2dict = staticmethod(_file2dict)
