"""Boxes and attention drawn on images."""

import base64
import colorsys
import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw, ImageFont

from ..datasets.decoding import decode

_TILE, _COLUMNS = 400, 4


class Detection(NamedTuple):
    name: str
    label: int
    score: float
    box: Sequence[float]
    """x1, y1, x2, y2"""


def colour(label: int) -> tuple[int, ...]:
    """Steps of the golden ratio round the colour wheel keep any number of classes apart."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.08 + 0.618 * label) % 1, 0.75, 1))


def draw(image: Image.Image, detections: Sequence[Detection], long_side: int | None = None) -> Image.Image:
    scale = long_side / max(image.size) if long_side else 1
    picture = image.resize((max(round(image.width * scale), 1), max(round(image.height * scale), 1)))
    pen, unit = ImageDraw.Draw(picture), max(max(picture.size) // 400, 1)
    font = ImageFont.load_default(9 + 3 * unit)
    for name, label, score, box in reversed(detections):
        x1, y1, x2, y2 = (scale * side for side in box)
        pen.rectangle((x1, y1, max(x1, x2), max(y1, y2)), outline=colour(label), width=unit + 1)
        caption = ' '.join(name.split()) + (f' {score:.2f}' if score < 1 else '')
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
    for place, tile in enumerate(tiles):
        sheet.paste(tile, (place % _COLUMNS * _TILE + 4, place // _COLUMNS * height + 4))
    return sheet


def data_uri(picture: Image.Image) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, 'JPEG', quality=82)
    return f'data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}'
