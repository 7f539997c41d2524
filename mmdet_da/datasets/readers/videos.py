"""Videos as a set of images: frames that are spread over their length, without near-duplicates."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from ...errors import InputError
from .. import scratch
from ..image_set import ImageSet
from ..video import Frame, Video
from .assembly import Entry, assemble
from .files import left_out

_MOST = 2000  # frames of a set
_THUMBNAIL = 32, 32
_CHANGE, _NOISE = 0.25, 4  # a thumbnail's pixel has changed by this share of its deviation, and this many grey levels
_CHANGED = 2  # pixels of the thumbnail that make a new frame


def read(paths: Sequence[Path], origin: Path) -> ImageSet:
    """What can be decoded of a damaged video is used."""
    videos, faults, problems, files, folder = [], [], [], [], scratch.Scratch()
    for path in paths:
        try:
            videos.append(Video(path))
        except InputError as error:
            faults.append(str(error))
    problems += left_out('video(s) were drawn by mmdet-da', [own.path for own in videos if own.is_drawing])
    for number, (video, frames) in enumerate(samples([own for own in videos if not own.is_drawing])):
        try:
            for frame in frames:
                files.append(folder.save(frame.picture, f'{number}-{video.path.stem[:50]}-{frame.number:07}'))
        except InputError as error:
            problems.append(str(error))
    return replace(assemble('video', origin, map(Entry, files), (), problems, faults), scratch=(folder,))


def samples(videos: Sequence[Video]) -> Iterator[tuple[Video, Iterator[Frame]]]:
    """Each video with its chosen frames. Their share of all follows its length."""
    seconds = sum(video.seconds for video in videos)
    for video in videos:
        share = video.seconds / seconds if video.seconds else 1 / len(videos)
        most = max(int(min(_MOST, scratch.PIXELS / max(video.pixels, 1)) * share), 1)
        yield video, _distinct(video.frames(apart=video.seconds / most), most, video.path.name)


def _distinct(frames: Iterable[Frame], most: int, name: str) -> Iterator[Frame]:
    kept, count = np.zeros((most, *_THUMBNAIL), np.int16), 0
    for frame in tqdm(frames, f'Sampling {name}', unit='frame', disable=None, leave=False, delay=1):
        small = np.asarray(frame.picture.resize(_THUMBNAIL, Image.Resampling.BOX).convert('L'), np.int16)
        changed = (abs(kept[:count] - small) > max(_CHANGE * small.std(), _NOISE)).sum((1, 2))
        if count < most and (changed >= _CHANGED).all():
            kept[count], count = small, count + 1
            yield frame
