"""Reading videos frame by frame, and writing drawn ones."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from ..errors import InputError
from ..extras import require
from ..files import naming
from .decoding import SIGNATURE

VIDEO_SUFFIXES = (
    '.mp4',
    '.m4v',
    '.mov',
    '.mkv',
    '.webm',
    '.avi',
    '.mpg',
    '.mpeg',
    '.mts',
    '.m2ts',
    '.ts',
    '.wmv',
    '.flv',
)

# FFmpeg goes by a file's content, and would follow a playlist to other files and hosts.
_ONLY_VIDEOS = dict(format_whitelist='mov,matroska,avi,mpeg,mpegts,asf,flv', protocol_whitelist='file')
_USUAL_RATE = 25
_SLACK = 0.25  # seconds by which a sound file's frames may end before its stated end
_TICKS = 90_000  # per second, in a drawn video


class Frame(NamedTuple):
    number: int
    time: float
    """In seconds from the first frame."""
    picture: Image.Image


class Video:
    """A file's first video stream, as a player shows it.

    Attributes:
        seconds: Its stated length, or 0.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as (file, stream):
            self.rate = Fraction(float(stream.average_rate or stream.guessed_rate or _USUAL_RATE)).limit_denominator(
                1001
            )
            whole = (file.duration or 0) / 1e6
            self._own_seconds = (
                float(stream.duration * stream.time_base) if stream.duration else whole * (len(file.streams) == 1)
            )
            self.seconds = self._own_seconds or whole
            self.pixels = stream.codec_context.width * stream.codec_context.height
            self.count: int | None = stream.frames or round(self.seconds * self.rate) or None
            self.is_drawing = file.metadata.get('comment') == SIGNATURE

    def frames(self, apart: float = 0) -> Iterator[Frame]:
        """Yields every frame, or those that are so many seconds ``apart``.

        Raises:
            InputError: If the file is damaged, after all frames that can be decoded.
        """
        number, start, due, end, lost = 0, None, float('-inf'), 0.0, 0
        with self._opened() as (file, stream):
            for packet in file.demux(stream):
                try:
                    decoded = packet.decode()
                except require('av', 'video').FFmpegError:
                    decoded, lost = [], lost + 1
                for frame in decoded:
                    time = float(number / self.rate) if frame.time is None else frame.time
                    start = time if start is None else start
                    end = time - start + float(frame.duration * stream.time_base or 1 / self.rate)
                    lost += frame.is_corrupt
                    if not apart or time >= due:
                        due, picture = time + apart, Image.fromarray(frame.to_ndarray(format='rgb24'))
                        yield Frame(
                            number,
                            time - start,
                            picture.rotate(frame.rotation, expand=True) if frame.rotation else picture,
                        )
                    number += 1
        if lost or not number or end + max(start or 0, 0) < self._own_seconds - _SLACK:
            raise InputError(
                f'{self.path} is cut short or damaged: {number} frame(s) could be decoded, up to {end:.1f} s.'
            )

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        av = require('av', 'video')
        try:
            with av.open(str(self.path.absolute()), container_options=_ONLY_VIDEOS) as file:
                if not file.streams.video or not file.streams.video[0].codec_context:
                    raise InputError(f'{self.path} has no video stream that can be decoded.')
                yield file, file.streams.video[0]
        except av.FFmpegError as error:
            raise InputError(f'{self.path} is cut short, damaged or no video ({error.strerror}).') from None


def is_drawn_video(path: Path) -> bool:
    with suppress(InputError):
        return Video(path).is_drawing
    return False


@contextmanager
def drawn_video(path: Path, rate: Fraction) -> Iterator[Callable[[Image.Image, float], None]]:
    """Yields a function that adds a picture at a time in seconds. However it ends, the file plays up to there."""
    av, last = require('av', 'video'), -1
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with naming(path), av.open(str(path), 'w', 'mp4', options=dict(movflags='frag_keyframe+empty_moov')) as file:
            file.metadata['comment'] = SIGNATURE
            stream = file.add_stream('libx264', rate, options=dict(preset='veryfast', bf='0', g='50'))
            codec = stream.codec_context
            codec.pix_fmt, codec.time_base = 'yuv420p', Fraction(1, _TICKS)

            def add(picture: Image.Image, time: float) -> None:
                nonlocal last
                if last < 0:
                    codec.width, codec.height = (side + side % 2 for side in picture.size)  # as players need
                frame = av.VideoFrame.from_image(picture)
                frame.pts = last = max(round(time * _TICKS), last + 1)
                frame.time_base = Fraction(1, _TICKS)
                file.mux(stream.encode(frame))

            try:
                yield add
            finally:
                if last >= 0:
                    file.mux(stream.encode())
    finally:
        if path.is_file() and not is_drawn_video(path):  # nothing of it reached the disk
            path.unlink()
