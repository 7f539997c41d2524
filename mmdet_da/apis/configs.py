"""Loading the shipped configs and users' own."""

import importlib
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mmdet
from mmengine.config import Config, DictAction

from ..errors import InputError, unknown
from ..upstream.config_text import LiteralConfig
from ..upstream.private import tree_of
from ..upstream.process_state import without_library_warnings
from .options import apply_options

_PACKAGE = Path(__file__).parents[1]
# In a checkout that is a link, which git on Windows writes as a text file.
CONFIGS = next(filter(Path.is_dir, [_PACKAGE / '.mim' / 'configs']), _PACKAGE.parent / 'configs')


def load_config(path: str | Path, options: Mapping[str, Any] | None = None) -> Config:
    """Reads a config, applies ``--cfg-options`` and imports its ``custom_imports``, which may lie beside it.

    A top-level ``data_root`` or ``fog_level`` reaches every domain, and top-level ``adapters`` join the model's.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f'{path}: no such config.')
    try:
        with without_library_warnings():
            parsed = Config.fromfile(path, import_custom_modules=False)
    except Exception as error:  # a config is code, and may raise anything
        is_link = 'mmdet_da' in str(error) and not (_PACKAGE / '.mim' / 'configs').is_dir()
        hint = ' This checkout has no symbolic links, so install it with `pip install .`, not in place.' * is_link
        raise InputError(f'{path} cannot be read: {type(error).__name__}: {error}{hint}') from None
    cfg = LiteralConfig(tree_of(parsed), cfg_text=parsed.text, filename=parsed.filename)
    if 'adapters' in cfg and 'detector' in cfg.get('model', {}):
        cfg.model.adapters = {**cfg.pop('adapters'), **cfg.model.get('adapters', {})}
    apply_options(cfg, options or {})
    import_modules(cfg, path.parent)
    return cfg


def imports_of(cfg: Mapping[str, Any] | Config) -> list[str]:
    imports = (cfg.get('custom_imports') or {}).get('imports') or []
    return [imports] if isinstance(imports, str) else list(imports)


def import_modules(cfg: Config, *folders: Path) -> None:
    """Imports a config's ``custom_imports``. What is not installed is sought in these folders and its ``import_paths``.

    A folder that served is added to ``import_paths``, so that a run's stored config finds the module again.
    """
    searched = [str(Path(folder).absolute()) for folder in (*cfg.get('import_paths', ()), *folders)]
    sys.path += searched
    try:
        for name in imports_of(cfg):
            try:
                file = getattr(importlib.import_module(name), '__file__', None) or ''
            except ModuleNotFoundError as error:
                if not cfg.custom_imports.get('allow_failed_imports'):
                    raise InputError(f'custom_imports: {error}. Put it beside the config, or on PYTHONPATH.') from None
                continue
            homes = [home for home in searched if file.startswith(str(Path(home, *name.split('.'))))]
            if homes and name.partition('.')[0] != 'mmdet_da':
                cfg.import_paths = list(dict.fromkeys([*cfg.get('import_paths', ()), homes[0]]))
    finally:
        for folder in searched:
            del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]


def parse_options(options: Sequence[str]) -> dict[str, Any]:
    """``--cfg-options`` as mmdet reads them."""
    if malformed := [option for option in options if '=' not in option]:
        raise InputError(f'--cfg-options takes KEY=VALUE, not {malformed[0]!r}.')
    parsed = Namespace()
    try:
        DictAction([], 'values')(None, parsed, options)
    except AssertionError as error:
        raise InputError(f'--cfg-options: {error}') from None
    return parsed.values


def shipped(kind: str, name: str) -> Config:
    """A ``preset`` or a ``method`` by name."""
    paths = {path.stem: path for path in sorted((CONFIGS / '_base_' / f'{kind}s').glob('*.py'))}
    if name not in paths:
        raise unknown(kind, name, paths)
    return load_config(paths[name])


def stock_config(detector: str | Path) -> Config:
    """An mmdet config by its path or by its name in the model zoo."""
    if Path(detector).expanduser().is_file():
        return load_config(detector)
    zoo = {path.stem: path for path in (Path(mmdet.__file__).parent / '.mim' / 'configs').glob('[!_]*/*.py')}
    name = Path(str(detector).rpartition('::')[2]).name.removesuffix('.py')
    if name not in zoo:
        raise unknown("detector: no such file, and not in mmdet's zoo:", str(detector), zoo)
    return load_config(zoo[name])
