"""Telling users what they can put right."""

import logging
import sys
from collections.abc import Iterable
from difflib import get_close_matches

from mmengine.dist import is_main_process
from mmengine.logging import print_log


class InputError(ValueError):
    """A file or a setting is wrong. The commands print the message without a traceback."""


class Diverged(FloatingPointError):
    """A loss, a gradient or a weight is no longer finite."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the known ones, with the nearest of them."""
    known = list(known)
    folded = {candidate.casefold(): candidate for candidate in known}
    near = get_close_matches(name.casefold(), folded, n=1)
    hint = f' Did you mean {folded[near[0]]!r}?' if near else ''
    listing = f' Known: {", ".join(known) or "none"}.' if len(known) < 100 else ''
    return InputError(f'Unknown {kind} {name!r}.{hint}{listing}')


def say(message: str) -> None:
    """To the terminal, for what the user should know whether or not they read the log."""
    if is_main_process():
        print(message, file=sys.stderr)


def warn(message: str) -> None:
    """Into the run's log, for what is odd and does not stop the run."""
    print_log(message, logger='current', level=logging.WARNING)
