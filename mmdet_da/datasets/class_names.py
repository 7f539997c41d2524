"""Classes are matched by name, never by order or id."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches

from ..errors import InputError

Aliases = Mapping[str, str]
"""From a name in the files to the model's name for it."""


def match(found: Sequence[str], classes: Sequence[str], aliases: Aliases) -> dict[str, str]:
    """The model's class for each name found in a file that has one. Case matters only between two of ``classes``."""
    renamed = {old.casefold(): new for old, new in aliases.items()}
    folded = {name.casefold(): name for name in classes}
    matches = {}
    for name in found:
        alias = renamed.get(name.casefold(), name)
        if matched := alias if alias in classes else folded.get(alias.casefold()):
            matches[name] = matched
    return matches


def infer(found: Iterable[str], aliases: Aliases) -> list[str]:
    """The model's classes for these names, in an order that does not depend on the files'."""
    renamed = {old.casefold(): new for old, new in aliases.items()}
    names = sorted({renamed.get(name.casefold(), name) for name in found}, reverse=True)
    return [name for _, name in sorted({name.casefold(): name for name in names}.items())]


def mismatch(origin: str, missing: Sequence[str], found: Sequence[str], classes: Sequence[str]) -> InputError:
    near = [(name, close) for name in missing for close in get_close_matches(name, set(found) - set(classes), n=1)]
    hint = ''.join(f' Is {close!r} the same as {name!r}?' for name, close in near)
    return InputError(
        f"{origin} has no class {', '.join(map(repr, missing))}. Its classes are {list(found)}, and the detector's are "
        f'{list(classes)}.{hint} Choose the classes to keep, or give an alias.'
    )
