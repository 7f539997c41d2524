"""``predict``: detections, pictures and pre-labels for a folder of images."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from tqdm import tqdm

from ..datasets import read_images
from ..datasets.decoding import decode, read_header
from ..datasets.readers.files import folded
from ..engine.acceleration import keeping_freed_memory
from ..engine.signals import Interrupted, Signals
from ..errors import InputError, say
from ..files import write_text
from ..prefetching import prefetch
from ..structures import Detections
from ..upstream.process_state import without_library_warnings
from ..visualization.pictures import draw, save_drawing
from .journal import Journal, Record, digest
from .ownership import claim, is_drawing, locked, start_of
from .predictor import Predictor
from .prelabelling import PreLabels, flat

Job = tuple[str, Path, str | None]
"""A record's digest, its image, and its picture's path below the output folder, if it gets one."""


@without_library_warnings()
def predict(
    run: str | Path,
    images: str | Path,
    out: str | Path,
    score: float | None = None,
    precision: str | None = None,
    device: str | None = None,
    *,
    format: str | None = None,
    pictures: bool = True,
) -> list[Record]:
    """Writes ``predictions.json`` with every detection, and pictures with those that score ``score`` or more.

    That is the run's own threshold by default. However it ends, what it has finished is kept, and the same call goes
    on from there.

    Args:
        format: ``coco``, ``yolo`` or ``voc`` makes ``out`` a data set of the images and those detections too.

    Raises:
        InputError: If some images cannot be read, once all the others are done.
    """
    given, folder = (Path(path).expanduser().absolute() for path in (images, out))
    if format and folder.resolve().is_relative_to(given.resolve()):
        raise InputError(f'The data set would lie among the images that it copies. Choose an --out outside {given}.')
    found = read_images(given, split=None, strict=False)
    for problem in found.problems:
        say(problem)
    predictor, paths = Predictor(run, precision=precision, device=device), list(map(found.path, range(len(found))))
    root = given if given.is_dir() else given.parent
    names = [f'pictures/{stem}.jpg' if pictures else None for stem in _distinct(_stems(paths, root))]
    listing = claim(folder / 'predictions.json', _is_listing)
    for name in filter(None, names):
        claim(folder / name, is_drawing)

    score = predictor.threshold if score is None else score
    settings = digest(predictor.checkpoint, predictor.cfg.text, predictor.precision, score)
    jobs = [(digest(settings, path, name), path, name) for path, name in zip(paths, names, strict=True)]
    with locked(folder), keeping_freed_memory():
        labels = PreLabels(folder, format, predictor.classes, paths) if format else None
        records, faults = _work(jobs, predictor, listing, score)
        if labels:
            stems = _stems([Path(record['image']) for record in records], root)
            labels.write(records, list(_distinct(map(flat, stems))), score)
    if faults := [*found.faults, *faults]:
        raise InputError('\n'.join([*faults, f'The other {len(records)} image(s) are in {listing}.']))
    return records


def _work(jobs: list[Job], predictor: Predictor, listing: Path, score: float) -> tuple[list[Record], list[str]]:
    """Does the jobs that the journal lacks. Returns the records that the listing then has, and the images' faults."""
    folder, journal, signals, faults = listing.parent, Journal(listing.parent), Signals(), []
    earlier = journal.read()
    done = {key: earlier[key] for key, _, name in jobs if key in earlier and (not name or (folder / name).is_file())}
    if done:
        say(f'{len(done)} of {len(jobs)} image(s) are done already.')
    left = [job for job in jobs if job[0] not in done]
    outcomes = zip(left, predictor.outcomes(path for _, path, _ in left), strict=True)
    listing.unlink(missing_ok=True)  # after a kill, an old one would stand beside new pictures
    new = prefetch(partial(_record, folder, predictor.classes, score), outcomes)
    try:
        with journal.rewritten(done) as add, signals.deferred(), closing(new):
            for (key, _, _), record in zip(tqdm(left, unit='image', disable=None, leave=False), new, strict=True):
                if isinstance(record, InputError):
                    faults.append(str(record))
                else:
                    add(key, done.setdefault(key, record))
                if signals.received:
                    raise Interrupted(signals.received, f'{len(done)} of {len(jobs)} images. The same command goes on.')
    finally:
        records = [done[key] for key, _, _ in jobs if key in done]
        write_text(listing, json.dumps(records) + '\n')
    return records, faults


def _record(
    folder: Path, classes: list[str], score: float, outcome: tuple[Job, Detections | InputError]
) -> Record | InputError:
    """Draws an image's picture, and returns its record or its fault."""
    (_, path, name), found = outcome
    if isinstance(found, InputError):
        return found
    if name:
        save_drawing(draw(decode(path), found.above(score).named(classes)), folder / name)
    width, height = read_header(path).size
    listed = [
        {'class': own.name, 'score': round(own.score, 4), 'box': [round(side, 2) for side in own.box]}
        for own in found.named(classes)
    ]
    return dict(image=str(path), picture=name, width=width, height=height, detections=listed)


def _is_listing(path: Path) -> bool:
    start = start_of(path)
    return start == '[]\n' or (
        start.startswith('[{"image": ') and bool(re.search('", "picture": (null|"pictures/)', start))
    )


def _stems(paths: Iterable[Path], root: Path) -> Iterator[str]:
    """Each image's path below ``root``, without its suffix, and never one that leads outside."""
    for path in paths:
        inside = path.is_relative_to(root) and '..' not in path.relative_to(root).parts
        yield (path.relative_to(root) if inside else Path(path.name)).with_suffix('').as_posix()


def _distinct(stems: Iterable[str]) -> Iterator[str]:
    taken = set()
    for stem in stems:
        name, copy = stem, 1
        while folded(name) in taken:
            copy += 1
            name = f'{stem}-{copy}'
        taken.add(folded(name))
        yield name
