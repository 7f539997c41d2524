"""Looking through a nested config."""

from collections.abc import Iterator
from typing import Any


def nodes(config: Any) -> Iterator[dict[str, Any]]:
    """Every dict in a config, outermost first."""
    if isinstance(config, dict):
        yield config
        config = list(config.values())
    if isinstance(config, list | tuple):
        for item in config:
            yield from nodes(item)


def first(config: Any, *keys: str) -> Any:
    """The first value under one of these keys anywhere in a config, or None."""
    return next((node[key] for node in nodes(config) for key in keys if key in node), None)
