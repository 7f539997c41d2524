"""The error for what a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file or a setting is wrong. The commands print the message without a traceback."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the known ones, with the nearest of them."""
    known = list(known)
    folded = {candidate.casefold(): candidate for candidate in known}
    near = get_close_matches(name.casefold(), folded, n=1)
    hint = f' Did you mean {folded[near[0]]!r}?' if near else ''
    return InputError(f'Unknown {kind} {name!r}.{hint} Known: {", ".join(known) or "none"}.')
