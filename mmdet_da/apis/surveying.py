"""Chooses a run's image size and its views of the source, from the source's boxes and the bare target."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from mmdet.registry import DATASETS, MODELS
from mmengine.config import Config
from mmengine.registry import DefaultScope
from torch import Tensor

from ..config_tree import first, nodes
from ..datasets import DomainDataset, ImageSet
from ..datasets.fixed_views import FixedViews
from ..datasets.looks import LOOKS
from ..engine.acceleration import best_precision, computing_in
from ..errors import InputError, say
from ..evaluation.likeness import Likeness, Probes
from ..models.backbones.frozen_vit import FrozenViT
from .options import apply_options
from .recipe import has_fixed_views
from .runs import Run

_SIZES = 64, 4096  # what a user may ask for
_SUITS = 0.14  # if the small objects are this share of the long side, they get the preset's own image size
_LEAST, _MOST = 2 / 3, 2  # of the preset's size
_PROBED = 20, 300  # the sizes that the source's usual object is shown at, in pixels
_PROBES, _WINDOWS = 96, 24  # views to match with, and of each domain as it is
_SMALLER, _CLOSER = 0.7, 3.0  # objects of under this ratio are looked at again, at most so many times as close
_CLEARLY = 1.25  # times as much of the target must look like objects in tiles
_CHANCE = 0.15  # of each look in a probe


def size_from_source(cfg: Config, source: ImageSet) -> int | None:
    """Under fixed views, sets the image size for the source's boxes.

    Returns the preset's own size if the data may choose, and None if not.
    """
    usual = max(first(cfg.test_dataloader, 'scale')) if has_fixed_views(cfg) else None
    if usual:
        set_image_size(cfg, size_for(object_share(source), usual))
    return usual


def set_image_size(cfg: Config, size: int) -> None:
    """The long side, for every stream and the test."""
    if not _SIZES[0] <= size <= _SIZES[1]:
        raise InputError(f'The image size must lie between {_SIZES[0]} and {_SIZES[1]} pixels, not at {size}.')
    for node in nodes([cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader]):
        if node.get('type') == 'Resize':
            node['scale'] = (size, size)
    for node in nodes(cfg.model.detector):
        if node.get('allowed_border') == 0:  # a smaller image may hold no whole anchor
            node['allowed_border'] = -1


def object_share(images: ImageSet, quantile: float = 0.2) -> float:
    """A small object's size, the root of its area, as a share of its image's long side. Classes count alike."""
    shares = np.sqrt((images.boxes[:, 2:] - images.boxes[:, :2]).prod(1)) / images.sizes[images.images].max(1)
    shares, labels = shares[~images.ignored], images.labels[~images.ignored]
    if not len(shares):
        return _SUITS
    order = shares.argsort()
    up_to = (1 / np.bincount(labels)[labels[order]]).cumsum()
    return float(shares[order][np.searchsorted(up_to, quantile * up_to[-1])])


def size_for(share: float, usual: int) -> int:
    """Objects of a quarter of the size get twice the image size, since time grows with its square."""
    return 32 * round(usual * float(np.clip((_SUITS / share) ** 0.5, _LEAST, _MOST)) / 32)


def fit_to_target(
    cfg: Config, run: Run, device: torch.device, options: Mapping[str, Any], usual: int | None = None
) -> None:
    """Where a config has ``survey = True``, makes the choices, and leaves them there in its place.

    A run that is resumed keeps its first choices, which another machine might round otherwise.

    Args:
        options: The user's overrides, which outrank the choices.
        usual: The preset's image size; None to keep the config's.
    """
    if cfg.get('survey') is not True:
        return
    if not has_fixed_views(cfg):
        raise InputError('A survey of the target needs the detector and the views of vit-small or vit-base.')
    chosen = run.config().get('survey') if run.started else None
    if not isinstance(chosen, dict):
        say('Matching the target with views of the source.')
        chosen = survey(cfg, usual, device)
    if usual:
        set_image_size(cfg, chosen['image_size'])
    cfg.train_dataloader.dataset.views.source.update(deepcopy(chosen['views']))
    apply_options(cfg, options)
    cfg.survey = chosen
    for reason in chosen['reasons']:
        say(f'  {reason}')


def survey(cfg: Config, usual: int | None, device: torch.device) -> dict[str, Any]:
    """Returns the ``image_size``, the source's ``views``, and the ``reasons`` for them."""
    data = cfg.train_dataloader.dataset
    source, target = _build(data.source), _build(data.target)
    size, views = max(first(cfg.test_dataloader, 'scale')), data.views.source
    found, ratio = _measure(cfg, source, target, device)
    looks = {name: _chance(chance, found.looks[name]) for name, chance in views.looks.items()}
    more = [name for name in looks if looks[name] > 1.3 * views.looks[name]]
    less = [name for name in looks if looks[name] < 0.5 * views.looks[name]]
    reasons = [f'More of the looks that the target has: {_listed(more)}. Less of those that it lacks: {_listed(less)}.']
    if ratio is None:
        reasons += ['Nothing in the target looks like an object of the source, so zoom and rotation are the usual.']
        return dict(image_size=size, views=dict(looks=looks), reasons=reasons)

    size = size_for(object_share(source.images) * ratio, usual) if usual else size
    # The source's own scale stays among the views, in case the estimate is wrong.
    zoom = max(round(min(ratio / 2.2, 0.6), 2), 0.05), round(float(np.clip(ratio * 1.4, 1.1, 4)), 2)
    rotation = round(float(np.interp(found.askew, (0.4, 1), (0, 0.7))), 2)
    reasons += [
        f"Image size {size}, zoom {zoom[0]} to {zoom[1]}: the target's objects seem {ratio:.2f} times the source's.",
        f"{rotation:.0%} of views are turned: the target's objects match turned ones {found.askew:.1f} times as "
        'often as by chance.',
    ]
    return dict(image_size=size, views=dict(zoom=zoom, rotation=rotation, looks=looks), reasons=reasons)


def prefers_tiles(cfg: Config, side: int, device: torch.device) -> bool:
    """Whether the target shows more that is like the source's objects in tiles of this side than as it is."""
    data = cfg.train_dataloader.dataset
    look, _ = _observer(cfg, _build(data.source), device)
    whole, tiled = (look(_build(dict(data.target, tile_side=own))) for own in (None, side))
    return tiled.on_objects > _CLEARLY * whole.on_objects


def _build(config: Mapping[str, Any]) -> DomainDataset:
    with DefaultScope.overwrite_default_scope('mmdet'):
        return DATASETS.build(dict(config, quiet=True, cache_gib=0))


def _observer(cfg: Config, source: DomainDataset, device: torch.device) -> tuple[Callable[..., Likeness], float]:
    """A function from a data set and a zoom to what it is like, and the size of the source's usual object."""
    views, tokens = cfg.train_dataloader.dataset.views.source, _tokens(cfg.model.detector, device)
    side, seed = views.side, views.get('seed', 0)
    object_size = object_share(source.images, 0.5) * max(first(cfg.test_dataloader, 'scale'))
    zoom = min(_PROBED[0] / object_size, 0.6), float(np.clip(_PROBED[1] / object_size, 1.2, 3))
    probes = Probes(FixedViews(source, _PROBES, side, zoom, 0.4, 0.3, dict.fromkeys(LOOKS, _CHANCE), seed), tokens)

    def look(dataset: DomainDataset, closer: float = 1) -> Likeness:
        return probes.likeness(FixedViews(dataset, _WINDOWS, side, (closer, closer), seed=seed + 1))

    return look, object_size


def _measure(
    cfg: Config, source: DomainDataset, target: DomainDataset, device: torch.device
) -> tuple[Likeness, float | None]:
    """What the target is like, and the size of its objects over that of the source's, if it seems to have any."""
    look, object_size = _observer(cfg, source, device)
    # The source is measured in the same way, so that the method's bias cancels.
    found, own_size = look(target), look(source).object_size or object_size
    ratio = found.object_size and found.object_size / own_size
    if ratio is None or ratio < _SMALLER:  # objects smaller than a token have been missed
        closer = min(1 / ratio, _CLOSER) if ratio else _CLOSER
        if (again := look(target, closer)).object_size:
            return found._replace(askew=again.askew), again.object_size / closer / own_size
    return found, ratio


def _tokens(detector: Any, device: torch.device) -> Callable[[np.ndarray], Tensor]:
    """Those of the last block, which knows most of objects and least of texture."""
    settings = detector.backbone.vit
    vit = FrozenViT(**{**settings, 'blocks': settings.blocks[-1:]})
    preprocessor = MODELS.build(detector.data_preprocessor).to(device)

    def tokens(pixels: np.ndarray) -> Tensor:
        images = preprocessor(dict(inputs=[torch.from_numpy(pixels).permute(2, 0, 1)]))['inputs']
        with computing_in(best_precision(device), device):
            return vit(images)[0]

    return tokens


def _chance(usual: float, lift: float) -> float:
    return round(min(usual * max(lift, 0.4) ** 2, max(usual, 0.5)), 2)


def _listed(names: list[str]) -> str:
    return ', '.join(names) or 'none'
