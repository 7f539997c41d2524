"""Classes are matched by name, never by order or id."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches

from ..errors import InputError
from .image_set import ImageSet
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


def with_classes(
    images: ImageSet,
    origin: str,
    classes: list[str],
    aliases: Aliases,
    names_are_known: bool = False,
    may_be_empty: bool = False,
) -> ImageSet:
    """Returns the set with just these classes, in this order.

    A split may lack a class or have more. Both at once is refused, unless its ``names_are_known``: it is most likely
    one class under two names.
    """
    found = images.counts()
    names = match(list(found), classes, aliases)
    missing = [name for name in classes if name not in names.values()]
    others = [f'{count} {name}' for name, count in found.items() if count and name not in names]
    if missing and others and not names_are_known:
        raise mismatch(origin, missing, list(found), classes)
    if not (may_be_empty or any(found[name] for name in names)):
        raise InputError(f'{origin}: no boxes of the classes {classes}.')
    problems = [f'{origin}: boxes of other classes are left out: {", ".join(others)}.'] if others else []
    return replace(images.relabelled(classes, names), problems=(*images.problems, *problems))


def mismatch(origin: str, missing: Sequence[str], found: Sequence[str], classes: Sequence[str]) -> InputError:
    near = [(name, close) for name in missing for close in get_close_matches(name, set(found) - set(classes), n=1)]
    hint = ''.join(f' Is {close!r} the same as {name!r}?' for name, close in near)
    return InputError(
        f"{origin} has no class {', '.join(map(repr, missing))}. Its classes are {list(found)}, and the detector's are "
        f'{list(classes)}.{hint} Choose the classes to keep, or give an alias.'
    )
