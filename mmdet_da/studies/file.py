"""Reading a study's YAML file, and naming what is wrong with it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ..datasets.readers.files import read_text
from ..errors import InputError, unknown

OPTIONS = (
    *('source', 'target', 'test', 'preset', 'detector', 'checkpoint', 'classes', 'aliases', 'translated_source'),
    *('translated_target', 'image_size', 'tile_size', 'iters', 'cfg_options', 'device', 'devices', 'logger'),
    *('baseline', 'benchmark', 'oracle'),
)
"""``adapt``'s and two more. They may stand at the top, in a task or in a method; a later place outranks an earlier."""

_WHOLE_NUMBERS = ('image_size', 'tile_size', 'iters', 'devices')


class Sweep(NamedTuple):
    name: str
    keys: tuple[str, ...]
    """Config keys or ``OPTIONS``, which all take the same value."""
    values: tuple[Any, ...]


@dataclass(frozen=True)
class Entry:
    """A task or a method."""

    name: str
    options: dict[str, Any]
    method: str = ''
    seeds: tuple[int, ...] = ()
    sweeps: tuple[Sweep, ...] = ()
    """A method's own, which take the place of the study's."""


@dataclass(frozen=True)
class Study:
    path: Path
    tasks: list[Entry]
    methods: list[Entry]
    seeds: tuple[int, ...]
    sweeps: tuple[Sweep, ...]
    options: dict[str, Any]


class _Loader(yaml.SafeLoader):
    """YAML 1.1 would take 1e-3 for text, and keep the last of two equal keys."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value if isinstance(key.value, str)]
        if twice := next((key for key in keys if keys.count(key) > 1), None):
            raise yaml.MarkedYAMLError(problem=f'{twice!r} stands twice', problem_mark=node.start_mark)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    'tag:yaml.org,2002:float', re.compile(r'[-+]?[\d.]*\d[eE][-+]?\d+$'), list('-+.0123456789')
)


def read(path: Path) -> Study:
    try:
        document = yaml.load(read_text(path), _Loader)
        top = _mapping(document, 'The file', ('tasks', 'methods', 'seeds', 'vary'))
        tasks = [_task(own) for own in _listed(top.pop('tasks', None), 'tasks')]
        methods = [_method(own) for own in _listed(top.pop('methods', ['auto']), 'methods')]
        for kind, entries in (('tasks', tasks), ('methods', methods)):
            _distinct([own.name for own in entries], kind)
        seeds, sweeps = _seeds(top.pop('seeds', [0])), _sweeps(top.pop('vary', None))
        return Study(path, tasks, methods, seeds, sweeps, top)
    except (InputError, yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f'{path}: {error}') from None


def _mapping(given: Any, what: str, keys: tuple[str, ...]) -> dict[str, Any]:
    """With its options' names as in Python."""
    if not isinstance(given, Mapping):
        raise InputError(f'{what} must have keys and values, and is {given!r}.')
    entries = {str(key).replace('-', '_'): value for key, value in given.items()}
    for key in entries.keys() - {*keys, *OPTIONS}:
        raise unknown('key', key, (*keys, *OPTIONS))
    for key in entries.keys() & _WHOLE_NUMBERS:
        if type(entries[key]) is not int:
            raise InputError(f'{key} is a whole number, not {entries[key]!r}.')
    for key in entries.keys() & {'cfg_options', 'aliases'}:
        if not isinstance(entries[key], Mapping):
            raise InputError(f'{key} has keys and values, as in {{a: b}}, and not {entries[key]!r}.')
    if 'classes' in entries:
        entries['classes'] = list(map(str, _listed(entries['classes'], 'classes')))
    return entries


def _listed(given: Any, what: str) -> list[Any]:
    if not isinstance(given, list) or not given:
        raise InputError(f'{what} must be a list of one or more, and is {given!r}.')
    return given


def _distinct(items: list[Any], what: str) -> None:
    if twice := [item for item in items if items.count(item) > 1]:
        raise InputError(f'{twice[0]!r} stands twice among the {what}.')


def _task(given: Any) -> Entry:
    options = _mapping(given, 'A task', ('name',))
    if 'name' not in options:
        raise InputError(f'A task needs a name: {given!r}.')
    return Entry(str(options.pop('name')), options)


def _method(given: Any) -> Entry:
    options = _mapping(
        dict(method=given) if isinstance(given, str) else given, 'A method', ('name', 'method', 'seeds', 'vary')
    )
    if not isinstance(method := options.pop('method', options.get('name')), str):
        raise InputError(f'A method is a name or a path, or has one under "method": {given!r}.')
    seeds = _seeds(options.pop('seeds')) if 'seeds' in options else ()
    name, sweeps = str(options.pop('name', method)), _sweeps(options.pop('vary', None))
    return Entry(name, options, method, seeds, sweeps)


def _seeds(given: Any) -> tuple[int, ...]:
    if not all(type(seed) is int and 0 <= seed < 2**32 for seed in _listed(given, 'seeds')):
        raise InputError(f'seeds are whole numbers from 0, not {given!r}.')
    _distinct(given, 'seeds')
    return tuple(given)


def _sweeps(given: Any) -> tuple[Sweep, ...]:
    """From ``{KEY: VALUES}``, or from ``{key: KEY or KEYS, values: VALUES}`` with an optional ``name``."""
    if given is None:
        return ()
    if not isinstance(given, Mapping):
        raise InputError(f'vary has a config key and its values, as in {{a.b: [1, 2]}}, and not {given!r}.')
    if given.keys() - {'name'} == {'key', 'values'}:
        keys = tuple(map(str, [given['key']] if isinstance(given['key'], str) else _listed(given['key'], 'key')))
        named = [(str(given.get('name', keys[0])), keys, given['values'])]
    else:
        named = [(str(key), (str(key),), values) for key, values in given.items()]
    for name, keys, values in named:
        _distinct(_listed(values, f'The values of {name}'), f'values of {name}')
        for value in values:
            _mapping({key: value for key in keys if key in OPTIONS}, name, ())
    return tuple(Sweep(name, keys, tuple(values)) for name, keys, values in named)
