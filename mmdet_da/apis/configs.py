"""Loading the shipped configs and users' own."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mmdet
from mmengine.config import Config, DictAction

from ..config_tree import nodes
from ..errors import InputError, unknown
from ..upstream.config_text import LiteralConfig

CONFIGS = Path(__file__).parents[1] / '.mim' / 'configs'
_FOR_EVERY_DOMAIN = dict(data_root=('BenchmarkDomain', 'DemoDomain'), fog_level=('BenchmarkDomain',))


def load_config(path: str | Path, options: Mapping[str, Any] | None = None) -> Config:
    """Reads a config and applies ``--cfg-options``. A top-level ``data_root`` or ``fog_level`` reaches every domain."""
    if not Path(path).expanduser().is_file():
        raise InputError(f'{path}: no such config.')
    parsed = Config.fromfile(path)
    if 'adapters' not in parsed and any(key.startswith('adapters.') for key in options or ()):
        raise InputError('The adapters are under "model": write model.adapters.NAME.KEY=VALUE.')
    parsed.merge_from_dict(dict(options or {}))
    cfg = LiteralConfig(parsed._cfg_dict, cfg_text=parsed.text, filename=parsed.filename)
    for node in nodes(cfg._cfg_dict):
        for key, kinds in _FOR_EVERY_DOMAIN.items():
            # A DomainDataset's path may have the root in it already, unless it takes one.
            if key in cfg and (node.get('type') in kinds or (node.get('type') == 'DomainDataset' and key in node)):
                node[key] = cfg[key]
    return cfg


def parse_options(options: Sequence[str]) -> dict[str, Any]:
    """``--cfg-options`` as mmdet reads them."""
    if malformed := [option for option in options if '=' not in option]:
        raise InputError(f'--cfg-options takes KEY=VALUE, not {malformed[0]!r}.')
    parsed = Namespace()
    DictAction([], 'values')(None, parsed, options)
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
