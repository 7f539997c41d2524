"""Libraries that only one feature needs."""

from importlib import import_module
from typing import Any

from .errors import InputError


def require(module: str, extra: str) -> Any:
    """Imports a module of one of this package's extras, or says how to install that."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"{error.name} is not installed. Run: pip install 'mmdet_da[{extra}]'") from None
