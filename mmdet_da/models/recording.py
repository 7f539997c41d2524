"""Watching what modules are given and what they return."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

from torch import nn


class Call(NamedTuple):
    inputs: tuple[Any, ...]
    output: Any


@contextmanager
def recording(modules: Mapping[str, nn.Module]) -> Iterator[dict[str, Call]]:
    """Collects each module's last call, by the same names."""
    calls: dict[str, Call] = {}

    def keep(name: str, module: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        calls[name] = Call(inputs, output)

    with ExitStack() as hooks:
        for name, module in modules.items():
            hooks.enter_context(module.register_forward_hook(partial(keep, name)))
        yield calls
