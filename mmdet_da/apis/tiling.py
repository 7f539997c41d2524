"""Chooses a run's tiles, from the source's boxes and the sizes of the images."""

import numpy as np
import torch
from mmengine.config import Config

from ..config_tree import first
from ..datasets import ImageSet
from ..datasets.tiles import Tiling
from ..errors import InputError, say
from . import recipe, surveying
from .runs import Run

_TOO_SMALL, _WANTED = 8, 24  # a small object's size at the detector's input, in pixels
_ROOM = 2.5  # a tile's side, in large objects
_LEAST = 64


def from_source(cfg: Config, source: ImageSet, given: int | None = None) -> Tiling | None:
    """For the config's image size. A side that is ``given`` is kept, and 0 stands for no tiles."""
    if given is not None:
        if given and given < _LEAST:
            raise InputError(f'A tile is at least {_LEAST} pixels wide, not {given}. 0 stands for no tiles.')
        return Tiling(given, always=True) if given else None
    if not (scale := first(cfg.test_dataloader, 'scale')):
        return None
    sides, usual = _square_sides(source, scale), Tiling(usual_side(cfg, source))
    kept = ~source.ignored
    if not kept.any():
        return usual
    sizes = source.boxes[kept, 2:] - source.boxes[kept, :2]
    roots = np.sqrt(sizes.prod(1))
    if np.quantile(roots * min(scale) / sides[source.images[kept]], 0.2) >= _TOO_SMALL:
        return usual
    side = max(np.quantile(roots, 0.2) * min(scale) / _WANTED, min(scale), _ROOM * np.quantile(sizes.max(1), 0.95))
    tiled = Tiling(32 * round(side / 32), always=True)
    return tiled if tiled.concerns([usual.side]) else usual


def for_target(cfg: Config, run: Run, of_source: Tiling, target: ImageSet, device: torch.device) -> Tiling:
    """A target of far larger images shows the same scenes more finely, unless a survey finds that it shows more."""
    if run.started:
        return Tiling(**run.config().tiling)
    side = usual_side(cfg, target)
    if not of_source.concerns([side]):
        return Tiling(max(side, of_source.side))
    if (
        cfg.get('survey') is True
        and recipe.has_fixed_views(cfg)
        and surveying.prefers_tiles(cfg, of_source.side, device)
    ):
        say(f"The target's objects show in tiles of {of_source.side} pixels, so its images are cut into those.")
        return Tiling(of_source.side, always=True)
    say(
        "The target's images are far larger than the source's, and are taken whole. "
        f'If their objects have no more pixels, give --tile-size {of_source.side}.'
    )
    return Tiling(side)


def usual_side(cfg: Config, images: ImageSet) -> int:
    """Of the square that is resized by as much as the set's median image."""
    return int(np.median(_square_sides(images, first(cfg.test_dataloader, 'scale'))))


def _square_sides(images: ImageSet, scale: tuple[int, int]) -> np.ndarray:
    return np.maximum(images.sizes.max(1) * min(scale) / max(scale), images.sizes.min(1))


def apply(cfg: Config, tiling: Tiling | None, streams: tuple[str, ...] = ('source', 'target')) -> None:
    """Has predictions follow it, and these streams too if it is for all large images."""
    if tiling:
        cfg.tiling = tiling._asdict()
        for name in streams if tiling.always else ():
            cfg.train_dataloader.dataset[name].tile_side = tiling.side
