"""Which views of the source the target resembles, by the nearest neighbours of its tokens. It takes no training."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..datasets.fixed_views import FixedViews, Tile
from ..datasets.looks import LOOKS

_NEIGHBOURS, _ON_OBJECTS = 10, 0.7  # a token shows an object if this share of its neighbours do
_ENOUGH = 30  # such tokens
_CORE = 0.8  # of a box's sides; the rest is often background
_ASKEW = 20, 70  # degrees, within a quarter turn


class Likeness(NamedTuple):
    """A lift is how many times as often as by chance the target's tokens have neighbours of a kind."""

    object_size: float | None
    """Of the target's usual object, in pixels. None if nothing there is like a source object."""
    askew: float
    """The lift of objects that were turned off the image's axes."""
    looks: dict[str, float]
    """The lift of each look."""
    on_objects: float = 0.0
    """The share of its tokens that are like those of objects."""


class Probes:
    """Views of the source, with what each of their tokens shows.

    Args:
        tokens: Turns a view's pixels into a square map, (D, H, W).
    """

    def __init__(self, views: FixedViews, tokens: Callable[[np.ndarray], Tensor]) -> None:
        keys, traits = [], []
        for pixels, tiles in map(views.view, range(len(views))):
            own = tokens(pixels)
            keys.append(_rows(own))
            traits.append(_traits(tiles, len(pixels), own.shape[1]))
        self.tokens, self.keys = tokens, torch.cat(keys).T
        self.sizes, self.askew, *self.looks = np.concatenate(traits, 1)

    def likeness(self, views: FixedViews) -> Likeness:
        sizes, askew = self.sizes, self.askew
        rows = (_rows(self.tokens(views.view(index)[0])) for index in range(len(views)))
        nearest = torch.cat([(own @ self.keys).topk(_NEIGHBOURS).indices for own in rows]).cpu().numpy()
        lifts = {name: _lift(has[nearest].mean(), has.mean()) for name, has in zip(LOOKS, self.looks, strict=True)}

        on_objects = (sizes[nearest] > 0).mean(1) >= _ON_OBJECTS
        nearest = nearest[on_objects]
        if len(nearest) < _ENOUGH:
            return Likeness(None, 1.0, lifts)
        guesses = np.sort(np.exp(np.average(np.log(sizes.clip(1))[nearest], 1, sizes[nearest] > 0)))
        # By one over the size: a large object has many tokens, and a small one is easily mistaken.
        middle = guesses[np.searchsorted((1 / guesses).cumsum(), (1 / guesses).sum() / 2)]
        weights = (sizes > 0) / sizes.clip(1)
        turned = _lift(np.average(askew[nearest], weights=weights[nearest]), np.average(askew, weights=weights))
        return Likeness(float(middle), turned, lifts, float(on_objects.mean()))


def _rows(tokens: Tensor) -> Tensor:
    return normalize(tokens.flatten(1).T.float())


def _lift(found: float, by_chance: float) -> float:
    return float(found / by_chance) if by_chance else 1.0


def _traits(tiles: list[Tile], side: int, across: int) -> np.ndarray:
    """Per token of a view: the size of the smallest object there or 0, whether it is askew, and each of its looks."""
    step = side / across
    places = (np.mgrid[:across, :across][::-1].reshape(2, -1).T + 0.5) * step
    traits = np.zeros((2 + len(LOOKS), len(places)))
    for tile in tiles:
        inside = ((places >= tile.area[:2]) & (places < tile.area[2:])).all(1)
        own = [_ASKEW[0] < tile.angle % 90 < _ASKEW[1], *(name in tile.looks for name in LOOKS)]
        traits[1:, inside] = np.array(own)[:, None]
        corners = tile.boxes[~tile.ignored].reshape(-1, 2, 2)
        for first, last in sorted(corners, key=lambda box: -np.prod(box[1] - box[0])):
            covered = (np.abs(places - (first + last) / 2) <= np.maximum(_CORE * (last - first), step) / 2).all(1)
            traits[0, covered] = np.sqrt(np.prod(last - first))
    return traits
