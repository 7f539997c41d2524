"""The demo's street scenes, drawn here so that it needs no data of the user's."""

import json
import math
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import DATASETS
from PIL import Image, ImageDraw, ImageFilter

from ..errors import unknown
from .domains import DomainDataset

CLASSES = ('car', 'person', 'tree')
SPLITS = {'clear': (300, False), 'fog': (300, True), 'fog-test': (150, True)}  # images, foggy

_WIDTH, _HEIGHT = 192, 128
_FOCAL, _EYE = 200.0, 2.6  # pixels; metres above the road
_FARTHEST = 60.0
_METRES = {'car': (3.8, 1.7), 'person': (1.3, 2.6), 'tree': (2.4, 3.8)}  # width, height


def _colour(
    rng: np.random.Generator, around: tuple[int, int, int] = (125, 125, 125), spread: int = 115
) -> tuple[int, ...]:
    return tuple(np.clip(np.array(around) + rng.integers(-spread, spread + 1, 3), 0, 255).tolist())


def _parts(kind: str, rng: np.random.Generator) -> list[tuple[str, tuple[float, ...], tuple[int, ...]]]:
    """An object's shapes, in shares of its box."""
    paint, dark = _colour(rng), _colour(rng, (30, 30, 30), 15)
    if kind == 'car':
        return [
            ('rectangle', (0.2, 0, 0.78, 0.45), paint),
            ('rectangle', (0.26, 0.08, 0.72, 0.38), _colour(rng, (150, 190, 220), 25)),
            ('rectangle', (0, 0.4, 1, 0.82), paint),
            ('ellipse', (0.1, 0.62, 0.3, 1), dark),
            ('ellipse', (0.7, 0.62, 0.9, 1), dark),
        ]
    if kind == 'person':
        return [
            ('rectangle', (0.2, 0.55, 0.42, 1), dark),
            ('rectangle', (0.58, 0.55, 0.8, 1), dark),
            ('rectangle', (0, 0.22, 1, 0.6), paint),
            ('ellipse', (0.25, 0, 0.75, 0.24), _colour(rng, (200, 150, 115), 35)),
        ]
    return [
        ('rectangle', (0.4, 0.55, 0.6, 1), _colour(rng, (95, 65, 35), 20)),
        ('ellipse', (0, 0, 1, 0.68), _colour(rng, (50, 125, 50), 35)),
    ]


def draw_scene(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, list[tuple[str, list[int]]]]:
    """A clear picture (H, W, 3), each pixel's distance in metres (H, W), and the objects' classes and corners."""
    horizon = int(rng.integers(45, 62))
    picture = Image.new('RGB', (_WIDTH, _HEIGHT), _colour(rng, (120, 170, 225), 30))
    below = np.maximum(np.arange(_HEIGHT) - horizon, 1e-3)
    ground = np.minimum(_FOCAL * _EYE / below, _FARTHEST).astype(np.float32)
    distances = Image.fromarray(np.repeat(ground[:, None], _WIDTH, axis=1))
    paint, measure = ImageDraw.Draw(picture), ImageDraw.Draw(distances)
    paint.rectangle((0, horizon, _WIDTH, _HEIGHT), _colour(rng, (105, 105, 95), 25))
    for left in rng.integers(-20, _WIDTH, 7).tolist():  # buildings, and marks on the road
        paint.rectangle(
            (left, horizon - int(rng.integers(8, 42)), left + int(rng.integers(12, 40)), horizon),
            _colour(rng, spread=60),
        )
        x, y = int(rng.integers(_WIDTH)), int(rng.integers(horizon, _HEIGHT))
        paint.line((x, y, x + int(rng.integers(8, 40)), y), _colour(rng, (190, 190, 170), 40), 2)

    objects: list[tuple[str, list[int]]] = []
    for distance in np.sort(rng.uniform(10, 24, 7))[::-1].tolist():
        kind = CLASSES[rng.integers(len(CLASSES))]
        width, height = (round(metres * _FOCAL / distance * rng.uniform(0.85, 1.1)) for metres in _METRES[kind])
        left, bottom = int(rng.integers(_WIDTH - width)), round(horizon + _FOCAL * _EYE / distance)
        top = bottom - height
        if any(min(left + width, x2) - max(left, x1) > 0.3 * min(width, x2 - x1) for _, (x1, _, x2, _) in objects):
            continue
        for shape, (a, b, c, d), colour in _parts(kind, rng):
            corners = (left + a * width, top + b * height, left + c * width - 1, top + d * height - 1)
            getattr(paint, shape)(corners, colour)
            getattr(measure, shape)(corners, distance)
        objects.append((kind, [left, top, left + width, bottom]))
    return np.asarray(picture.filter(ImageFilter.GaussianBlur(0.5)), float), np.asarray(distances), objects


def add_fog(picture: np.ndarray, distances: np.ndarray, density: float, airlight: float) -> np.ndarray:
    """Koschmieder's law: light from a distance d is dimmed by exp(-density d), and scattered light fills the rest."""
    transmission = np.exp(-density * distances)[..., None]
    return picture * transmission + airlight * (1 - transmission)


def write_split(root: Path, split: str) -> Path:
    """Draws a split into ``root / split`` unless it is there, and returns its COCO file. No scene is in two splits."""
    folder = root / split
    if not folder.exists():
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root) as scratch:
            _draw_split(Path(scratch, split), split)
            with suppress(OSError):  # another rank was quicker
                Path(scratch, split).rename(folder)
    return folder / 'labels.json'


def _draw_split(folder: Path, split: str) -> None:
    folder.mkdir()
    count, foggy = SPLITS[split]
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number in range(count):
        rng = np.random.default_rng([list(SPLITS).index(split), number])
        picture, distances, objects = draw_scene(rng)
        if foggy:
            picture = add_fog(picture, distances, density=rng.uniform(0.09, 0.14), airlight=rng.uniform(190, 230))
        noisy = picture + rng.normal(0, 2, picture.shape)
        Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8)).save(folder / f'{number:03}.png', compress_level=1)
        images.append(dict(id=number, file_name=f'{number:03}.png', width=_WIDTH, height=_HEIGHT))
        annotations += [
            dict(image_id=number, category_id=CLASSES.index(kind), bbox=[x1, y1, x2 - x1, y2 - y1])
            for kind, (x1, y1, x2, y2) in objects
        ]
    document = dict(
        images=images,
        annotations=[
            dict(box, id=number, area=math.prod(box['bbox'][2:]), iscrowd=0)
            for number, box in enumerate(annotations, start=1)
        ],
        categories=[dict(id=number, name=name) for number, name in enumerate(CLASSES)],
    )
    (folder / 'labels.json').write_text(json.dumps(document), encoding='utf-8')


@DATASETS.register_module()
class DemoDomain(DomainDataset):
    """A split of the demo's scenes, drawn into ``data_root/demo_scenes`` on first use."""

    def __init__(self, split: str, data_root: str = 'data', **dataset: Any) -> None:
        if split not in SPLITS:
            raise unknown('demo split', split, SPLITS)
        super().__init__(str(write_split(Path(data_root, 'demo_scenes'), split)), **dataset)
