"""``predict``: detections, pictures and pre-labels for images and videos."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..datasets.readers import read_images_and_videos
from ..datasets.readers.files import folded
from ..datasets.readers.videos import samples
from ..datasets.video import VIDEO_SUFFIXES, Video, is_drawn_video
from ..engine.acceleration import keeping_freed_memory
from ..errors import InputError, say
from ..files import write_text
from ..upstream.process_state import without_library_warnings
from . import ranks
from .journal import Journal, Record, digest
from .ownership import claim, is_drawing, locked, start_of
from .prediction_jobs import Job, Work
from .predictor import Predictor
from .prelabelling import PreLabels, flat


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
    tiles: str = 'auto',
    devices: int = 1,
) -> list[Record]:
    """Writes ``predictions.json`` with every detection, and pictures with those that score ``score`` or more.

    That is the run's own threshold by default. However it ends, what it has finished is kept, and the same call goes
    on from there.

    Args:
        images: An image, a video, or a folder of both.
        format: ``coco``, ``yolo`` or ``voc`` makes ``out`` a data set of the images and those detections too.
        devices: How many processes share the files, each on a GPU or a part of the cores.

    Raises:
        InputError: If some files cannot be read, once all the others are done.
    """
    given, folder = (Path(path).expanduser().absolute() for path in (images, out))
    if format and folder.resolve().is_relative_to(given.resolve()):
        raise InputError(f'The data set would lie among the images that it copies. Choose an --out outside {given}.')
    paths, problems, faults = read_images_and_videos(given)
    for problem in problems:
        say(problem)
    loading: dict[str, Any] = dict(run=run, precision=precision, device=device, tiles=tiles)
    predictor, root = Predictor(**loading), given if given.is_dir() else given.parent
    score = predictor.threshold if score is None else score
    ranks.check(devices, predictor.backend.device)

    jobs, settings = [], digest(*predictor.backend.identity, predictor.tiling, score)
    for path, stem in zip(paths, _distinct(_stems(paths, root)), strict=True):
        suffix, is_ours = ('mp4', is_drawn_video) if path.suffix.lower() in VIDEO_SUFFIXES else ('jpg', is_drawing)
        name = f'pictures/{stem}.{suffix}' if pictures else None
        jobs.append(Job(digest(settings, path, name), path, name))
        if name:
            claim(folder / name, is_ours)
    listing = claim(folder / 'predictions.json', _is_listing)

    with locked(folder), keeping_freed_memory():
        labels = PreLabels(folder, format, predictor.classes, paths) if format else None
        journal = Journal(folder)
        work = Work(predictor, folder, score, _finished(jobs, journal))
        if done := len(jobs) - len(work.left(jobs)):
            say(f'{done} of {len(jobs)} image(s) are done already.')
        listing.unlink(missing_ok=True)  # after a kill, an old one would stand beside new pictures
        try:
            journal.rewrite(work.done)
            if devices > 1:
                try:
                    ranks.launch(devices, _do_share, jobs, loading, predictor.backend.device.type, folder, score)
                finally:
                    work.done = _finished(jobs, journal)
            faults += work.do(jobs, journal)  # after the ranks, only what they could not read
        finally:
            records = [record for job in jobs for record in work.records(job)]
            write_text(listing, json.dumps(records) + '\n')
        if labels:
            labels.write(_to_label(jobs, work, root), score)
    if faults:
        raise InputError('\n'.join([*faults, f'The other {len(records)} image(s) are in {listing}.']))
    return records


def _do_share(jobs: list[Job], loading: dict[str, Any], device: str, folder: Path, score: float) -> None:
    """One rank's work."""
    rank, predictor = int(os.environ['RANK']), Predictor(**loading | dict(device=str(ranks.own_device(device))))
    with keeping_freed_memory():
        work = Work(predictor, folder, score, _finished(jobs, Journal(folder)), quiet=rank > 0)
        work.do(jobs[rank :: int(os.environ['WORLD_SIZE'])], Journal(folder, rank))


def _finished(jobs: list[Job], journal: Journal) -> dict[str, Record]:
    """The journal's records of these jobs, but for a job whose picture has gone."""
    keys, folder = {job.key for job in jobs}, journal.path.parent
    lost = {job.key for job in jobs if job.picture and not (folder / job.picture).is_file()}
    return {key: own for key, own in journal.read().items() if key.partition(':')[0] in keys and key not in lost}


def _to_label(jobs: list[Job], work: Work, root: Path) -> Iterator[tuple[str, Record, Any]]:
    """A name, a record and a file or picture: for each image, and for a video's frames without near-duplicates."""
    jobs = [job for job in jobs if work.records(job)]
    stems = dict(zip(jobs, _distinct(map(flat, _stems((job.path for job in jobs), root))), strict=True))
    yield from ((stems[job], work.records(job)[0], job.path) for job in jobs if not job.is_video)
    videos, taken = [job for job in jobs if job.is_video], set(map(folded, stems.values()))
    for job, (_, frames) in zip(videos, samples([Video(job.path) for job in videos]), strict=True):
        records = work.records(job)
        with suppress(InputError):  # which is among the faults
            for frame in frames:
                yield next(_distinct([f'{stems[job]}_{frame.number:07}'], taken)), records[frame.number], frame.picture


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


def _distinct(stems: Iterable[str], taken: set[str] | None = None) -> Iterator[str]:
    taken = set() if taken is None else taken
    for stem in stems:
        name, copy = stem, 1
        while folded(name) in taken:
            copy += 1
            name = f'{stem}-{copy}'
        taken.add(folded(name))
        yield name
