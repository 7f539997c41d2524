"""mmengine's registries report a misspelt option or type as a ``TypeError`` or a ``KeyError``, from deep in a run."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError

_MISSPELT = re.compile(r"(\w+)\.__init__\(\) got an unexpected keyword argument ('.*')|(\S+) is not in the .* registry")


@contextmanager
def naming_misspelt_settings(config: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, KeyError) as error:
        found = _MISSPELT.match(str(error.args[0]) if error.args else '')
        if not found or all(frame.name != 'build_from_cfg' for frame in traceback.extract_tb(error.__traceback__)):
            raise
        kind, option, unknown_type = found.groups()
        cause = f'{kind} has no option {option}' if kind else f'there is no type {unknown_type!r}'
        raise InputError(f'{config}: {cause}.') from error
