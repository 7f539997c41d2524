"""What can be done with methods, which are configs: joining several, and taking the target out of one."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmdet.registry import HOOKS, MODELS

from .config_tree import plain
from .errors import InputError


def combine(methods: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Joins methods into one, named ``a+b``, that has all their adapters, hooks, imports and other settings.

    Raises:
        InputError: If two give one adapter, or any other setting, different values.
    """
    joined: dict[str, Any] = {}
    for method in map(plain, methods):
        for name, adapter in method.get('adapters', {}).items():
            if joined.get('adapters', {}).get(name, adapter) != adapter:
                raise InputError(f'Two methods have an adapter named {name!r}, with different settings. Rename one.')
        _merge(joined, method, '')
    if names := [method['method'] for method in methods if method.get('method')]:
        joined['method'] = '+'.join(dict.fromkeys(names))
    return joined


def _merge(joined: dict[str, Any], more: dict[str, Any], path: str) -> None:
    for key, value in more.items():
        before = joined.setdefault(key, value)
        if before == value or path + key == 'method':
            continue
        if isinstance(before, dict) and isinstance(value, dict):
            _merge(before, value, f'{path}{key}.')
        elif path + key in ('custom_hooks', 'custom_imports.imports', 'import_paths'):
            first, second = ([own] if isinstance(own, str) else list(own) for own in (before, value))
            joined[key] = first + [item for item in second if item not in first]
        else:
            raise InputError(f'Two of the joined configs set {path}{key}: to {before!r} and to {value!r}.')


def adapters_without_target(adapters: Mapping[str, Any]) -> dict[str, Any]:
    """What is left of these adapters in the fair baseline: views and averages that need no target image."""
    left = {name: _kind(name, config).without_target(config) for name, config in adapters.items() if config}
    return {name: config for name, config in left.items() if config}


def without_stand_ins(adapters: Mapping[str, Any]) -> dict[str, Any]:
    """Drops an adapter that is only another's stand-in in the baseline, as an average is a teacher's."""
    stand_ins = adapters_without_target({name: own for name, own in adapters.items() if needs_target({name: own})})
    return {name: own for name, own in adapters.items() if own not in stand_ins.values() or name in stand_ins}


def hooks_without_target(hooks: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    return [hook for hook in hooks if not getattr(HOOKS.get(hook['type']), 'needs_target', False)]


def needs_target(adapters: Mapping[str, Any]) -> bool:
    return any(_kind(name, config).needs_target for name, config in adapters.items() if config)


def _kind(name: str, config: Mapping[str, Any]) -> Any:
    if 'type' not in config:
        raise InputError(f'The adapter {name!r} needs a type and a tap, and has only {", ".join(config)}.')
    kind = MODELS.get(config['type']) if isinstance(config['type'], str) else config['type']
    if not hasattr(kind, 'without_target'):
        raise InputError(f'There is no adapter of the type {config["type"]!r}. Is its module in custom_imports?')
    return kind
