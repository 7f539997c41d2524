"""The one reading of an image file, for inspection, training, scoring and prediction.

Pillow decodes. It holds colour in 8 bits only, so deeper colour PNGs and TIFFs go to imagecodecs and tifffile.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
import pillow_heif
import tifffile
from PIL import ExifTags, Image, UnidentifiedImageError, features

from ..errors import InputError

PIXELS = 150_000_000
"""The most that one image may have. Medium-format cameras make 100 million."""
SIGNATURE = 'Drawn by mmdet_da'
"""The comment in each picture that this package writes."""

_OUTLIERS = 1e-4  # the share of a deep image's samples, at either end, that may be dead or hot pixels
_DAMAGE = (OSError, SyntaxError, ValueError, RuntimeError, EOFError, LookupError, struct.error, tifffile.TiffFileError)
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Header(NamedTuple):
    """What a file says ahead of its pixels."""

    stored_size: tuple[int, int]
    """Width and height, before the orientation is applied."""
    orientation: int
    """As in EXIF, from 1 to 8."""
    has_more_frames: bool = False
    is_drawing: bool = False
    """Whether this package wrote it."""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height as a viewer shows them."""
        return self.stored_size[::-1] if self.orientation >= 5 else self.stored_size


def read_header(path: Path) -> Header:
    """Reads the size and orientation without decoding any pixel."""
    with _opened(path) as (header, _):
        return header


def decode(path: Path, at_least: int | None = None) -> Image.Image:
    """Returns the first frame, upright and in 8-bit RGB, with what is transparent laid over white.

    Args:
        at_least: Lets a JPEG be decoded, much more quickly, at a smaller size whose sides are no shorter than this.
    """
    with _opened(path) as (header, file):
        if isinstance(file, tifffile.TiffPage):
            picture, orientation = _tiff_picture(path, file, header)
        else:
            picture, orientation = _picture(path, file, at_least), header.orientation
    return _as_seen(picture, orientation)


def from_memory(image: Image.Image | np.ndarray) -> Image.Image:
    """Reads a picture, or an array that is grey, RGB or RGBA, as ``decode`` reads a file."""
    if isinstance(image, Image.Image):
        if not min(image.size):
            raise InputError('This image has no pixels.')
        return _as_seen(_in_8_bits(image), _orientation(image))
    if (
        image.ndim < 2
        or image.shape[2:] not in ((), (1,), (3,), (4,))
        or not image.size
        or image.dtype.kind not in 'uif'
    ):
        raise InputError(f'An image is height × width × 3 numbers, in RGB, not {image.shape} of {image.dtype}.')
    return _as_seen(_from_bands(np.atleast_3d(image), 3 if image.shape[2:] == (4,) else None), 1)


def reads_alike_everywhere(path: Path) -> bool:
    """Whether it is an upright and opaque 8-bit JPEG or PNG under such a name, on which decoders agree."""
    with _opened(path) as (header, file):
        kind = {'.jpg': 'JPEG', '.jpeg': 'JPEG', '.png': 'PNG'}.get(path.suffix.lower())
        if not isinstance(file, Image.Image) or file.format != kind or file.mode not in ('RGB', 'L'):
            return False
        if _is_deep_png(file) or file.has_transparency_data or header.has_more_frames:
            return False
        return header.orientation == file.getexif().get(ExifTags.Base.Orientation, 1) == 1


def _is_deep_png(file: Any) -> bool:
    return file.format == 'PNG' and ';16' in file.tile[0].args


def _as_seen(picture: Image.Image, orientation: int) -> Image.Image:
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new('RGBA', picture.size, 'white'), picture.convert('RGBA'))
    picture = picture if picture.mode == 'RGB' else picture.convert('RGB')
    return picture.transpose(_TO_UPRIGHT[orientation]) if orientation in _TO_UPRIGHT else picture


def to_8_bits(samples: np.ndarray) -> np.ndarray:
    """Stretches an image's own range, less its outliers, over 0 to 255. Samples that are not finite become black.

    8-bit samples, also when saved in 16 bits, keep their values.
    """
    if samples.dtype == np.uint8:
        return samples
    if samples.dtype.kind == 'u' and samples.itemsize == 2 and not (samples % 257).any():
        return (samples // 257).astype(np.uint8)
    finite = samples[np.isfinite(samples)]
    if not finite.size:
        return np.zeros(samples.shape, np.uint8)
    low, high = map(float, np.quantile(finite, [_OUTLIERS, 1 - _OUTLIERS], method='nearest'))
    if low == high:
        low, high = float(finite.min()), float(finite.max())
    wide = samples.astype(np.promote_types(samples.dtype, np.float32))
    stretched = np.nan_to_num((wide - low) * (255 / (high - low or 1)), posinf=0, neginf=0)
    return stretched.clip(0, 255).round().astype(np.uint8)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Header, Any]]:
    """Yields the header and the library's open file, and names the file in whatever goes wrong with it."""
    try:
        with path.open('rb') as stream:
            start = stream.read(16)
            stream.seek(0)
            header, file = _open_tiff(stream) if start[:2] in (b'II', b'MM') else _open(stream, start)
            if header.stored_size[0] * header.stored_size[1] > PIXELS:
                raise Image.DecompressionBombError
            yield header, file
    except Image.DecompressionBombError:
        raise InputError(f'{path} has more than {PIXELS:,} pixels, which is the limit. Cut it into tiles.') from None
    except UnidentifiedImageError:
        cause = 'its content is in no known format'
        if path.suffix.lower() == '.avif' and not features.check('avif'):
            cause = 'this Pillow was built without AVIF; `pip install --force-reinstall pillow` brings one with it'
        raise InputError(f'{path}: not a readable image ({cause}).') from None
    except MemoryError:
        raise InputError(f'{path}: not enough memory to decode it.') from None
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno:
            raise InputError(f'{path}: not a readable image ({error.strerror}).') from None
        raise InputError(f'{path} cannot be decoded: it is cut short or damaged ({error}).') from None


def _open(stream: Any, start: bytes) -> tuple[Header, Image.Image]:
    try:
        file = Image.open(stream)
    except UnidentifiedImageError:
        if not pillow_heif.is_supported(start):
            raise
        stream.seek(0)
        file = pillow_heif.HeifImageFile(stream)  # registering it with Pillow would change the whole process
    more = file.format in ('GIF', 'PNG', 'WEBP') and getattr(file, 'is_animated', False)
    signed = file.info.get('comment') in (SIGNATURE, SIGNATURE.encode())
    return Header(file.size, _orientation(file), more, signed), file


def _orientation(picture: Image.Image) -> int:
    """As in a browser: XMP, and EXIF data that follows a PNG's pixels, turn nothing."""
    exif = Image.Exif()
    try:
        exif.load(picture.info.get('exif') or b'')
        orientation = exif.get(ExifTags.Base.Orientation)
    except (SyntaxError, struct.error):
        return 1
    return orientation if orientation in _TO_UPRIGHT else 1


def _open_tiff(stream: Any) -> tuple[Header, tifffile.TiffPage]:
    pages = tifffile.TiffFile(stream).pages
    page = pages.first
    orientation = page.tags.valueof(ExifTags.Base.Orientation)
    more = len(pages) > 1 and not pages.get(1).aspage().is_reduced
    return Header((page.imagewidth, page.imagelength), orientation if orientation in _TO_UPRIGHT else 1, more), page


def _picture(path: Path, file: Any, at_least: int | None) -> Image.Image:
    if _is_deep_png(file):
        samples = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
        return _from_bands(samples, alpha=samples.shape[2] - 1 if samples.shape[2] in (2, 4) else None)
    if at_least and file.format in ('JPEG', 'MPO'):
        file.draft(None, (at_least, at_least))
    file.load()
    return _in_8_bits(file)


def _in_8_bits(picture: Image.Image) -> Image.Image:
    return _from_bands(np.atleast_3d(np.asarray(picture)), None) if picture.mode[0] in 'IF' else picture


def _tiff_picture(path: Path, page: tifffile.TiffPage, header: Header) -> tuple[Image.Image, int]:
    """Returns the picture, and the orientation that is still to be applied."""
    kinds = tifffile.PHOTOMETRIC
    if page.photometric not in (kinds.MINISBLACK, kinds.RGB) or page.bitspersample < 8:
        # A palette, CMYK and the like. Pillow turns a TIFF upright itself, but not one that it can map by its name.
        with path.open('rb') as stream:
            return _picture(path, Image.open(stream), None), 1
    planes = page.asarray(squeeze=False)[:, 0]  # (planes, H, W, samples), of which the first or the last is 1
    samples = np.concatenate(list(planes), axis=2)
    first_extra = samples.shape[2] - len(page.extrasamples)
    alpha = next((first_extra + index for index, kind in enumerate(page.extrasamples) if kind), None)
    premultiplied = tifffile.EXTRASAMPLE.ASSOCALPHA in page.extrasamples
    return _from_bands(samples, alpha, premultiplied), header.orientation


def _from_bands(samples: np.ndarray, alpha: int | None, premultiplied: bool = False) -> Image.Image:
    """Takes (H, W, bands). The first three that are not ``alpha`` are the colours; of fewer, the first is the grey."""
    colours = [band for band in range(samples.shape[2]) if band != alpha]
    rgb = to_8_bits(samples[..., colours[:3]]) if len(colours) >= 3 else to_8_bits(samples[..., :1]).repeat(3, 2)
    if alpha is None:
        return Image.fromarray(rgb)
    opaque = 1 if samples.dtype.kind == 'f' else np.iinfo(samples.dtype).max
    opacity = (samples[..., alpha] / opaque * 255).clip(0, 255).round().astype(np.uint8)
    pixels = np.dstack([rgb, opacity]).tobytes()
    return Image.frombytes('RGBa' if premultiplied else 'RGBA', rgb.shape[1::-1], pixels).convert('RGBA')
