"""mmengine's registries report a wrong option or type with whatever the constructor raised, from deep in a run."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError

_MISSPELT = re.compile(r"(\w+)\.__init__\(\) got an unexpected keyword argument ('.*')|(\S+) is not in the .* registry")
_STACK = re.compile(r'(mmengine|mmcv|mmdet|mmdet_da|torch|torchvision|numpy|builtins)(\.|$)')
_BUILDING = re.compile(r'build_(from_cfg|\w+)|from_cfg')


@contextmanager
def naming_misspelt_settings(config: str) -> Iterator[None]:
    """An error that comes of the user's own code keeps its traceback."""
    try:
        yield
    except InputError:
        raise
    except (TypeError, LookupError, ValueError, AssertionError, AttributeError, ImportError, ArithmeticError) as error:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        building = [index for index, frame in enumerate(frames) if _BUILDING.fullmatch(frame.f_code.co_name)]
        if not building or not all(_STACK.match(own.f_globals.get('__name__', '')) for own in frames[building[0] :]):
            raise
        message = str(error.args[0]) if error.args else type(error).__name__
        if found := _MISSPELT.match(message):
            kind, option, unknown_type = found.groups()
            cause = f'{kind} has no option {option}' if kind else f'there is no type {unknown_type!r}'
        else:
            innermost = frames[building[-1]]
            part = getattr(innermost.f_locals.get('obj_cls'), '__name__', innermost.f_code.co_name.partition('_')[2])
            cause = f'{part} cannot be built of its settings: {type(error).__name__}: {message.rstrip(".")}'
        raise InputError(f'{config}: {cause}.') from error
