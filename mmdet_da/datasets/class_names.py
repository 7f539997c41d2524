"""Classes are matched by name, never by order or id."""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches

from ..errors import InputError
from .readers.files import folded

Aliases = Mapping[str, str]
"""From a name in the files to the model's name for it."""


def match(found: Sequence[str], classes: Sequence[str], aliases: Aliases) -> dict[str, str]:
    """The model's class for each name found in a file that has one. Case matters only between two of ``classes``."""
    renamed = {folded(old): new for old, new in aliases.items()}
    known = {folded(name): name for name in classes}
    matches = {}
    for name in found:
        alias = renamed.get(folded(name), name)
        if matched := alias if alias in classes else known.get(folded(alias)):
            matches[name] = matched
    return matches


def infer(found: Iterable[str], aliases: Aliases) -> list[str]:
    """The model's classes for these names, in an order that does not depend on the files'."""
    renamed = {folded(old): new for old, new in aliases.items()}
    names = sorted({renamed.get(folded(name), name) for name in found}, reverse=True)
    return sorted({folded(name): name for name in names}.values(), key=_natural)


def _natural(name: str) -> list[int | str]:
    """Sorts 2 before 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r'([0-9]+)', folded(name)))]


def mismatch(origin: str, missing: Sequence[str], found: Sequence[str], classes: Sequence[str]) -> InputError:
    near = [(name, close) for name in missing for close in get_close_matches(name, set(found) - set(classes), n=1)]
    hint = ''.join(f' Is {close!r} the same as {name!r}?' for name, close in near)
    return InputError(
        f"{origin} has no class {', '.join(map(repr, missing))}. Its classes are {list(found)}, and the detector's are "
        f'{list(classes)}.{hint} Choose the classes to keep, or give an alias.'
    )
