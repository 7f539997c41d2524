"""A fixed set of augmented views of a stream, so that a frozen backbone has to see each only once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData

from ..errors import InputError, unknown
from ..seeding import derive_seed, seeded
from .domains import DomainDataset
from .image_set import MOST_EMPTY, WHOLE, ImageSet
from .looks import LOOKS, restyled

_GONE = 0.1  # with less of its box in view, an object is not even ignored
_THINNEST = 4  # pixels; a thinner object is ignored
_MOST_ACROSS = 6  # tiles
_KEPT_BYTES = 2**29


class Tile(NamedTuple):
    """A window on one image, and how it was made. Boxes are (B, 4), in pixels of the view."""

    area: tuple[int, int, int, int]
    pixels: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray
    ignored: np.ndarray
    angle: float
    looks: frozenset[str]


@dataclass
class FixedViews:
    """Square windows on zoomed, turned and restyled images. Images that come out smaller are tiled to fill the view.

    A view depends on the seed and its index alone. Images with rare classes are drawn more often.

    Args:
        dataset: Its pipeline gives the images at a zoom of 1.
        count: How many views there are.
        side: Of a view, in pixels.
        zoom: The range of magnifications, drawn on a log scale.
        rotation: The chance that an image is turned, by any angle. Its boxes are then those of the ellipses in them.
        jitter: The most by which brightness, contrast and tint change, as a share.
        looks: The chance of each of ``LOOKS``, by name.
    """

    dataset: DomainDataset
    count: int
    side: int
    zoom: tuple[float, float] = (1.0, 1.0)
    rotation: float = 0.0
    jitter: float = 0.0
    looks: Mapping[str, float] | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.dataset, DomainDataset):
            raise InputError(f'Fixed views are made of a DomainDataset, not of a {type(self.dataset).__name__}.')
        if not 0 < self.zoom[0] <= self.zoom[1]:
            raise InputError(f'A zoom is a smallest and a largest factor above 0, not {self.zoom}.')
        if min(self.count, self.side) < 1:
            raise InputError(f'Fixed views need a count and a side of 1 or more, not {self.count} and {self.side}.')
        for name in set(self.looks or ()) - set(LOOKS):
            raise unknown('look', name, LOOKS)
        order = np.random.default_rng(self.seed).permutation(len(self.dataset))
        weights = _repeat_factors(self.dataset.images)[order]
        self._order, self._up_to = order, weights.cumsum() / weights.sum()
        self._kept: dict[int, tuple[np.ndarray, list[Tile]]] = {}

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> dict[str, Any]:
        pixels, tiles = self.view(index)
        boxes, labels, ignored = (
            torch.from_numpy(np.concatenate([getattr(tile, key) for tile in tiles]))
            for key in ('boxes', 'labels', 'ignored')
        )
        objects, shape = InstanceData(bboxes=boxes.float(), labels=labels), (self.side, self.side)
        sample = DetDataSample(metainfo=dict(img_id=index, ori_shape=shape, img_shape=shape, scale_factor=(1.0, 1.0)))
        sample.gt_instances, sample.ignored_instances = objects[~ignored], objects[ignored]
        return dict(inputs=torch.from_numpy(pixels).permute(2, 0, 1).contiguous(), data_samples=sample)

    def view(self, index: int) -> tuple[np.ndarray, list[Tile]]:
        """Returns the view's pixels, (side, side, 3), and the tiles that it is made of."""
        if index in self._kept:
            return self._kept[index]
        with seeded(derive_seed(self.seed, index)):
            tiles = self._tiles(index, np.random.default_rng([self.seed, index]))
        pixels = np.empty((self.side, self.side, 3), np.uint8)
        for number, tile in enumerate(tiles):
            left, top, right, bottom = tile.area
            pixels[top:bottom, left:right] = tile.pixels
            tiles[number] = tile._replace(pixels=pixels[top:bottom, left:right])
        if self.count * pixels.nbytes <= _KEPT_BYTES:
            self._kept[index] = pixels, tiles
        return pixels, tiles

    def _tiles(self, index: int, rng: np.random.Generator) -> list[Tile]:
        zoom = self.zoom[0] * (self.zoom[1] / self.zoom[0]) ** rng.random()
        first = self._item((index + 0.5) / self.count)  # evenly spaced, so that few views already cover the set
        tops, lefts = (
            np.linspace(0, self.side, np.clip(round(self.side / zoom / side + 0.2), 1, _MOST_ACROSS) + 1)
            .astype(int)
            .tolist()
            for side in first['inputs'].shape[1:]
        )
        areas = [
            (lefts[x], tops[y], lefts[x + 1], tops[y + 1]) for y in range(len(tops) - 1) for x in range(len(lefts) - 1)
        ]
        items = [first, *(self._item(rng.random()) for _ in areas[1:])]
        return [self._tile(item, area, zoom, rng) for item, area in zip(items, areas, strict=True)]

    def _item(self, share: float) -> dict[str, Any]:
        return self.dataset[int(self._order[np.searchsorted(self._up_to[:-1], share)])]

    def _tile(self, item: dict[str, Any], area: tuple[int, int, int, int], zoom: float, rng: Any) -> Tile:
        image = np.ascontiguousarray(item['inputs'].permute(1, 2, 0).numpy())
        boxes, labels, ignored = _objects(item['data_samples'])
        whole, size = np.array(image.shape[1::-1]), np.subtract(area[2:], area[:2])
        if zoom < 1:  # a warp alone would alias
            small = np.maximum((whole * zoom).round().astype(int), 1)
            image = cv2.resize(image, small.tolist(), interpolation=cv2.INTER_AREA)
            boxes, whole, zoom = boxes * np.tile(small / whole, 2), small, 1
        centre = _centre(whole, size / zoom, boxes[~ignored], rng)
        angle = rng.uniform(-180, 180) if rng.random() < self.rotation else 0.0
        turn = cv2.getRotationMatrix2D((0, 0), angle, zoom)[:, :2]
        shift = (size / 2 - turn @ centre).round()
        # OpenCV counts from the first pixel's centre, and boxes from its corner.
        warp = np.column_stack([turn, shift + turn.sum(1) / 2 - 0.5])
        pixels = cv2.warpAffine(image, warp, size.tolist(), borderValue=cv2.mean(image))

        middles = (boxes[:, :2] + boxes[:, 2:]) / 2 @ turn.T + shift
        halves = np.sqrt(np.square((boxes[:, 2:] - boxes[:, :2]) / 2) @ np.square(turn).T)
        boxes = np.hstack([middles - halves, middles + halves]).clip(0, np.tile(size, 2))
        sides = boxes[:, 2:] - boxes[:, :2]
        seen = sides.prod(1) / np.maximum(4 * halves.prod(1), 1e-6)
        fills = (sides > 0.6 * size).all(1)  # an object larger than the window is what there is to find in it
        ignored = ignored | ((seen < WHOLE) & ~fills) | (sides.min(1) < _THINNEST)
        kept = (seen > _GONE) | fills | (ignored & (sides.min(1) > _THINNEST))
        looks = frozenset(name for name, chance in sorted((self.looks or {}).items()) if rng.random() < chance)
        pixels = restyled(pixels, looks, self.jitter, rng)
        return Tile(area, pixels, boxes[kept] + area[:2] * 2, labels[kept], ignored[kept], angle, looks)


def _objects(sample: DetDataSample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A sample's boxes and labels, and which of them are ignored."""
    boxes, labels, ignored = [np.zeros((0, 4))], [np.zeros(0, np.int64)], [np.zeros(0, bool)]
    for key in ('gt_instances', 'ignored_instances'):
        if own := sample.get(key):
            boxes.append(get_box_tensor(own.bboxes).numpy())
            labels.append(own.labels.numpy())
            ignored.append(np.full(len(own), key == 'ignored_instances'))
    return np.concatenate(boxes), np.concatenate(labels), np.concatenate(ignored)


def _centre(whole: np.ndarray, window: np.ndarray, boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Where a window's centre lies in an image: inside it as far as it fits, and over one of its objects."""
    slack = np.abs(whole - window) / 2
    low, high = whole / 2 - slack, whole / 2 + slack
    if len(boxes):
        box = boxes[rng.integers(len(boxes))]
        middle, slack = (box[:2] + box[2:]) / 2, np.abs(window - (box[2:] - box[:2])) / 2
        low, high = (middle - slack).clip(low, high), (middle + slack).clip(low, high)
    return rng.uniform(low, high)


def _repeat_factors(images: ImageSet) -> np.ndarray:
    """Per image, 1 / sqrt of the share of images that have its rarest class (Gupta et al., 2019)."""
    counted = ~images.ignored
    holders, labels = np.unique(np.stack([images.images[counted], images.labels[counted]]), axis=1)
    factors = np.ones(len(images))
    np.maximum.at(factors, holders, np.sqrt(len(images) / np.bincount(labels)[labels]))
    empty = np.bincount(holders, minlength=len(images)) == 0
    if 0 < empty.sum() < len(images):
        factors[empty] = min(MOST_EMPTY / (1 - MOST_EMPTY) * factors[~empty].sum() / empty.sum(), 1)
    return factors
