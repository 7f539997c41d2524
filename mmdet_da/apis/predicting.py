"""``predict``: detections and pictures for a folder of images."""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from tqdm import tqdm

from ..datasets import read_images
from ..datasets.decoding import decode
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

Job = tuple[str, Path, str]
"""A record's digest, its image, and its picture's path below the output folder."""


@without_library_warnings()
def predict(
    run: str | Path,
    images: str | Path,
    out: str | Path,
    score: float | None = None,
    precision: str | None = None,
    device: str | None = None,
) -> list[Record]:
    """Writes ``predictions.json`` with every detection, and pictures with those that score ``score`` or more.

    That is the run's own threshold by default. However it ends, what it has finished is kept, and the same call goes
    on from there.

    Raises:
        InputError: If some images cannot be read, once all the others are done.
    """
    given, folder = (Path(path).expanduser().absolute() for path in (images, out))
    found = read_images(given, split=None, strict=False)
    for problem in found.problems:
        say(problem)
    predictor, paths = Predictor(run, precision=precision, device=device), list(map(found.path, range(len(found))))
    names = [f'pictures/{name}' for name in _picture_names(paths, given if given.is_dir() else given.parent)]
    listing = claim(folder / 'predictions.json', _is_listing)
    for name in names:
        claim(folder / name, is_drawing)

    score = predictor.threshold if score is None else score
    settings = digest(predictor.checkpoint, predictor.cfg.text, predictor.precision, score)
    jobs = [(digest(settings, path, name), path, name) for path, name in zip(paths, names, strict=True)]
    with locked(folder), keeping_freed_memory():
        records, faults = _work(jobs, predictor, listing, score)
    if faults := [*found.faults, *faults]:
        raise InputError('\n'.join([*faults, f'The other {len(records)} image(s) are in {listing}.']))
    return records


def _work(jobs: list[Job], predictor: Predictor, listing: Path, score: float) -> tuple[list[Record], list[str]]:
    """Does the jobs that the journal lacks. Returns the records that the listing then has, and the images' faults."""
    folder, journal, signals, faults = listing.parent, Journal(listing.parent), Signals(), []
    earlier = journal.read()
    done = {key: earlier[key] for key, _, name in jobs if key in earlier and (folder / name).is_file()}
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
    image = decode(path)
    save_drawing(draw(image, found.above(score).named(classes)), folder / name)
    listed = [
        {'class': own.name, 'score': round(own.score, 4), 'box': [round(side, 2) for side in own.box]}
        for own in found.named(classes)
    ]
    return dict(image=str(path), picture=name, width=image.width, height=image.height, detections=listed)


def _is_listing(path: Path) -> bool:
    start = start_of(path)
    return start == '[]\n' or (start.startswith('[{"image": ') and '", "picture": "pictures/' in start)


def _picture_names(paths: Iterable[Path], root: Path) -> Iterator[str]:
    """Each image's path below ``root``, as a JPEG; never outside the output folder, and never the same twice."""
    taken = set()
    for path in paths:
        inside = path.is_relative_to(root) and '..' not in path.relative_to(root).parts
        stem = (path.relative_to(root) if inside else Path(path.name)).with_suffix('').as_posix()
        name, copy = f'{stem}.jpg', 1
        while folded(name) in taken:
            copy += 1
            name = f'{stem}-{copy}.jpg'
        taken.add(folded(name))
        yield name
