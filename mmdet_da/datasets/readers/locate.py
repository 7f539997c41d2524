"""Finds the images that labels name, though a name comes from another machine or has another extension."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile
from operator import eq
from pathlib import Path

from ...errors import InputError
from .files import IMAGE_SUFFIXES, list_images


def locate(names: Sequence[str], folders: Sequence[Path], root: Path) -> list[Path | str]:
    """Each name's image, or the name itself if it has none.

    Names are tried as they stand in the one of ``folders`` that has most of them. The rest are sought by stem: below
    that folder, or if no folder has any, below ``root``. A missing ``test/1.jpg`` never becomes ``train/1.jpg``.
    """
    names = [name.replace('\\', '/') for name in names]
    sample = names[:: len(names) // 100 + 1]
    hits = {folder: sum((folder / name).is_file() for name in sample) for folder in folders if folder.is_dir()}
    folder = max(hits, key=hits.__getitem__) if any(hits.values()) else None
    found: list[Path | str] = [path if folder and (path := folder / name).is_file() else name for name in names]
    lost = [place for place, path in enumerate(found) if isinstance(path, str)]
    if not lost:
        return found

    by_stem = defaultdict(list)
    for path in list_images(folder or root):
        by_stem[path.stem.casefold()].append(path)
    homes = {home: -place for place, home in enumerate(folders)}
    matches = {place: _best_match(names[place], by_stem, homes) for place in lost}
    # Where the others lie tells how much of a name's folder must agree, and which of several folders is meant.
    usual = Counter(match[0][:2] for match in matches.values() if match).most_common(1)
    for place, match in matches.items():
        if match is None:
            continue
        (shared, home, _), path = match
        depth = len(_folders_of(names[place]))
        if shared >= depth if folder else shared >= min(depth, usual[0][0][0]) and home >= usual[0][0][1]:
            found[place] = path
    return found


def _folders_of(name: str) -> list[str]:
    return [part for part in name.casefold().split('/')[:-1] if part not in ('', '.', '..')]


def _best_match(
    name: str, by_stem: dict[str, list[Path]], homes: dict[Path, int]
) -> tuple[tuple[int, int, bool], Path] | None:
    stem, suffix = posixpath.splitext(posixpath.basename(name).casefold())
    candidates = by_stem.get(stem if suffix in IMAGE_SUFFIXES else stem + suffix, [])
    wanted = _folders_of(name)[::-1]

    def likeness(path: Path) -> tuple[int, int, bool]:
        shared = len(list(takewhile(bool, map(eq, reversed(_folders_of(path.as_posix())), wanted))))
        return shared, homes.get(path.parent, -len(homes)), path.suffix.lower() == suffix

    ranked = sorted(((likeness(path), path) for path in candidates), reverse=True)
    if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
        raise InputError(f'The labels name the image {name!r}, which could be {ranked[1][1]} or {ranked[0][1]}.')
    return ranked[0] if ranked else None
