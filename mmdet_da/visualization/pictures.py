"""Boxes and attention drawn on images."""

import base64
import colorsys
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw, PngImagePlugin

from ..datasets.decoding import SIGNATURE, decode
from ..errors import InputError
from ..files import replacing
from ..structures import Detection
from .fonts import font_for

_TILE, _COLUMNS = 400, 4
_JPEG_SIDE = 65_500  # the most that the format allows


def colour(label: int) -> tuple[int, ...]:
    """Steps of the golden ratio round the colour wheel keep any number of classes apart."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.08 + 0.618 * label) % 1, 0.75, 1))


def draw(image: Image.Image, detections: Sequence[Detection], long_side: int | None = None) -> Image.Image:
    scale = long_side / max(image.size) if long_side else 1
    picture = image.resize((max(round(image.width * scale), 1), max(round(image.height * scale), 1)))
    pen, unit = ImageDraw.Draw(picture), max(max(picture.size) // 400, 1)
    for name, label, score, box in reversed(detections):
        x1, y1, x2, y2 = (scale * side for side in box)
        pen.rectangle((x1, y1, max(x1, x2), max(y1, y2)), outline=colour(label), width=unit + 1)
        font, legible = font_for(' '.join(name.split()), 8 + 3 * unit)
        caption = legible + (f' {score:.2f}' if score < 1 else '')
        corner = (x1 + 2, max(y1 - 11 - 3 * unit, 0))
        left, top, right, bottom = pen.textbbox(corner, caption, font)
        pen.rectangle((left - 2, top - 2, right + 2, bottom + 1), fill=colour(label))
        pen.text(corner, caption, fill='black', font=font)
    return picture


def heat(image: Image.Image, values: np.ndarray, long_side: int = 320) -> Image.Image:
    """A map over the image, stretched from its own lowest value (dark) to its highest (bright)."""
    picture = draw(image, (), long_side).convert('L').convert('RGB')
    stretched = (values - values.min()) / max(float(np.ptp(values)), 1e-6)
    colours = Image.fromarray(colormaps['inferno'](stretched, bytes=True)[..., :3])
    return Image.blend(picture, colours.resize(picture.size, Image.Resampling.BILINEAR), 0.55)


def contact_sheet(samples: Sequence[tuple[Path, Sequence[Detection]]]) -> Image.Image:
    tiles = [draw(decode(path), objects, _TILE - 8) for path, objects in samples]
    height = max(tile.height for tile in tiles) + 8
    sheet = Image.new('RGB', (_TILE * min(len(tiles), _COLUMNS), height * -(-len(tiles) // _COLUMNS)), 'white')
    for index, tile in enumerate(tiles):
        sheet.paste(tile, (index % _COLUMNS * _TILE + 4, index // _COLUMNS * height + 4))
    return sheet


def save_drawing(picture: Image.Image, path: Path) -> None:
    """Signs it, so that it is never read as an image to work on, and may be replaced."""
    if path.suffix.lower() not in ('.jpg', '.jpeg', '.png'):
        raise InputError(f'{path}: a picture is written as .jpg or .png.')
    text = PngImagePlugin.PngInfo()
    text.add_text('comment', SIGNATURE)
    if max(picture.size) > _JPEG_SIDE:
        picture = draw(picture, (), _JPEG_SIDE)
    with replacing(path, durable=False) as partial:
        picture.save(
            partial, 'PNG' if path.suffix.lower() == '.png' else 'JPEG', quality=90, comment=SIGNATURE, pnginfo=text
        )


def data_uri(picture: Image.Image) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, 'JPEG', quality=82)
    return f'data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}'
