"""Predicting and drawing each image and video of a ``predict`` command."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, nullcontext
from itertools import chain, count, takewhile, tee
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from ..datasets.decoding import decode, read_header
from ..datasets.video import VIDEO_SUFFIXES, Frame, Video, drawn_video
from ..engine.signals import Interrupted, Signals
from ..errors import InputError
from ..prefetching import prefetch
from ..structures import Detection, Detections
from ..visualization.pictures import draw, save_drawing
from .journal import Journal, Record, detections_of
from .predictor import Predictor


class Job(NamedTuple):
    key: str
    """A digest of what its records depend on. A frame's record has this and its number."""
    path: Path
    picture: str | None
    """Below the output folder, if it gets one."""

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in VIDEO_SUFFIXES


class Work:
    """Does the jobs that are not ``done``, and notes each record there and in a journal."""

    def __init__(
        self, predictor: Predictor, folder: Path, score: float, done: dict[str, Record], quiet: bool = False
    ) -> None:
        self.predictor, self.folder, self.score, self.done = predictor, folder, score, done
        self.bar: dict[str, Any] = dict(disable=quiet or None, leave=False)

    def left(self, jobs: list[Job]) -> list[Job]:
        return [job for job in jobs if job.key not in self.done]

    def records(self, job: Job) -> list[Record]:
        keys: Iterable[str] = (f'{job.key}:{number}' for number in count()) if job.is_video else [job.key]
        return [self.done[key] for key in takewhile(self.done.__contains__, keys)]

    def do(self, jobs: list[Job], journal: Journal) -> list[str]:
        """Returns the files' faults."""
        signals, faults, left = Signals(), [], self.left(jobs)
        with journal.appending() as append, signals.deferred():

            def note(key: str, record: Record) -> None:
                append(key, self.done.setdefault(key, record))
                if signals.received:
                    files, frames = (
                        len(jobs) - len(self.left(jobs)),
                        sum(len(self.records(job)) for job in jobs if job.is_video),
                    )
                    saved = f'{files} of {len(jobs)} file(s)' + f', with {frames} frame(s)' * bool(frames)
                    raise Interrupted(signals.received, f'{saved}. The same command goes on.')

            images = [job for job in left if not job.is_video]
            outcomes = zip(images, self.predictor.outcomes(job.path for job in images), strict=True)
            with closing(prefetch(self._image_record, outcomes)) as records:
                for job, record in zip(tqdm(images, unit='image', **self.bar), records, strict=True):
                    if isinstance(record, InputError):
                        faults.append(str(record))
                    else:
                        note(job.key, record)
            for job in (job for job in left if job.is_video):
                try:
                    self._do_video(job, note)
                except InputError as error:
                    faults.append(str(error))
        return faults

    def _image_record(self, outcome: tuple[Job, Detections | InputError]) -> Record | InputError:
        """Draws an image's picture, and returns its record or its fault."""
        job, found = outcome
        if isinstance(found, InputError):
            return found
        record = self._record(job, read_header(job.path).size, found)
        if job.picture:
            save_drawing(draw(decode(job.path), self._drawn(record)), self.folder / job.picture)
        return record

    def _do_video(self, job: Job, note: Callable[[str, Record], None]) -> None:
        """Frames that have records are drawn again, and not predicted again."""
        video, earlier, damage = Video(job.path), self.records(job), []

        def frames() -> Iterator[Frame]:
            try:
                yield from video.frames()
            except InputError as error:  # kept until the frames that wait for the detector are done
                damage.append(error)

        to_draw, to_predict = tee(frames())
        known = (record for record, _ in zip(earlier, to_predict, strict=False))
        outcomes = chain(known, self.predictor.outcomes(frame.picture for frame in to_predict))
        with drawn_video(self.folder / job.picture, video.rate) if job.picture else nullcontext() as add:
            bar = tqdm(to_draw, job.path.name, video.count, unit='frame', **self.bar)
            for frame, found in zip(bar, outcomes, strict=False):
                if isinstance(found, InputError):
                    raise found
                when = dict(frame=frame.number, time=round(frame.time, 4))
                record = found if isinstance(found, dict) else self._record(job, frame.picture.size, found, **when)
                if add:
                    add(draw(frame.picture, self._drawn(record)), frame.time)
                note(f'{job.key}:{frame.number}', record)
        if damage:
            raise damage[0]
        note(job.key, {})

    def _record(self, job: Job, size: tuple[int, int], found: Detections, **when: float) -> Record:
        listed = [
            {'class': own.name, 'score': round(own.score, 4), 'box': [round(side, 2) for side in own.box]}
            for own in found.named(self.predictor.classes)
        ]
        return dict(image=str(job.path), picture=job.picture, **when, width=size[0], height=size[1], detections=listed)

    def _drawn(self, record: Record) -> list[Detection]:
        return detections_of(record, self.predictor.classes, self.score)
