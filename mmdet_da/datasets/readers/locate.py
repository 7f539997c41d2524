"""Finds the images that labels name, though a name comes from another machine or has another extension."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile
from operator import eq
from pathlib import Path

from ...errors import InputError
from .files import IMAGE_SUFFIXES, folded, left_out, list_images


def locate(names: Sequence[str], folders: Sequence[Path], root: Path) -> list[Path | str]:
    """Returns each name's image, or the name itself if it has none.

    Names are tried as they stand in the one of ``folders`` that has most of them. The first folder is where the format
    says that they are; a tie between any others is an error. The rest are sought by stem: below that folder, or if no
    folder has any, below ``root``. A missing ``test/1.jpg`` never becomes ``train/1.jpg``.
    """
    names = [name.replace('\\', '/') for name in names]
    folder = _home(names[:: len(names) // 100 + 1], folders)
    found: list[Path | str] = [path if folder and (path := folder / name).is_file() else name for name in names]
    lost = [index for index, path in enumerate(found) if isinstance(path, str)]
    if not lost:
        return found

    taken = {path for path in found if isinstance(path, Path)}
    neighbourhood, by_stem = {path.parent for path in taken}, defaultdict(list)
    for path in list_images(folder or root):
        if path not in taken:
            by_stem[folded(path.stem)].append(path)
    homes = {home: -rank for rank, home in enumerate(folders)}
    matches = {index: _best_match(names[index], by_stem, homes) for index in lost}
    # Where the others lie tells how much of a name's folder must agree, and which of several folders is meant.
    usual = Counter(match[0][:2] for match in matches.values() if match).most_common(1)
    for index, match in matches.items():
        if match is None:
            continue
        (shared, home, _), path = match
        depth = len(_folders_of(names[index]))
        if folder:
            is_foreign = not (folder / names[index]).parent.is_dir()
            fits = (is_foreign and path.parent in neighbourhood) or shared >= depth > 0 or path.parent == folder
        else:
            fits = shared >= min(depth, usual[0][0][0]) and home >= usual[0][0][1]
        if fits:
            found[index] = path
    return found


def unlabelled(found: Sequence[Path | str]) -> list[str]:
    """A problem that names the other images in the folders of those that were found."""
    paths = {path for path in found if isinstance(path, Path)}
    others = {file for folder in {path.parent for path in paths} for file in folder.iterdir()} - paths
    images = [file for file in others if file.suffix.lower() in IMAGE_SUFFIXES and not file.name.startswith('.')]
    return left_out('image(s) have no label file', sorted(images))


def _home(sample: Sequence[str], folders: Sequence[Path]) -> Path | None:
    hits = {folder: [name for name in sample if (folder / name).is_file()] for folder in folders if folder.is_dir()}
    if not any(hits.values()):
        return None
    best, *tied = (folder for folder, own in hits.items() if len(own) == max(map(len, hits.values())))
    name = hits[best][0]
    for other in tied:
        if best != folders[0] and name in hits[other] and not (best / name).samefile(other / name):
            raise _ambiguous(name, best / name, other / name)
    return best


def _ambiguous(name: str, first: Path, second: Path) -> InputError:
    return InputError(f'The labels name the image {name!r}, which could be {first} or {second}.')


def _folders_of(name: str) -> list[str]:
    return [part for part in folded(name).split('/')[:-1] if part not in ('', '.', '..')]


def _best_match(
    name: str, by_stem: dict[str, list[Path]], homes: dict[Path, int]
) -> tuple[tuple[int, int, bool], Path] | None:
    stem, suffix = posixpath.splitext(folded(posixpath.basename(name)))
    candidates = by_stem.get(stem if suffix in IMAGE_SUFFIXES else stem + suffix, [])
    wanted = _folders_of(name)[::-1]

    def likeness(path: Path) -> tuple[int, int, bool]:
        shared = len(list(takewhile(bool, map(eq, reversed(_folders_of(path.as_posix())), wanted))))
        return shared, homes.get(path.parent, -len(homes)), path.suffix.lower() == suffix

    ranked = sorted(((likeness(path), path) for path in candidates), reverse=True)
    if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
        raise _ambiguous(name, ranked[1][1], ranked[0][1])
    return ranked[0] if ranked else None
