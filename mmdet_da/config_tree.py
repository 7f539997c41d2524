"""Looking through a nested config."""

from collections.abc import Iterator
from typing import Any

import numpy as np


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


def plain(value: Any) -> Any:
    """A copy in built-in types, which ``torch.load(weights_only=True)`` and JSON can read. Tensors stay."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [plain(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return str(value) if isinstance(value, str) else value
