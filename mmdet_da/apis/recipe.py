"""Composes a run's config from a preset, methods, a detector and the user's data."""

import math
import re
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from ..config_tree import first, nodes
from ..datasets.samplers import shares_of
from ..errors import InputError
from ..methods import adapters_without_target, combine, hooks_without_target, needs_target, without_stand_ins
from ..upstream.config_text import LiteralConfig
from .configs import CONFIGS, imports_of, load_config, shipped

_CHECKPOINTS_PER_RUN = 10
_IMAGENET = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375])


def default_preset(device: torch.device, backbone: str | None = None) -> str:
    """For this device, or for a backbone that is given: ``vit-small``, ``vit-base`` or any ``other``."""
    if backbone == 'other':
        return 'standard' if device.type == 'cuda' else 'tiny'
    return backbone or ('vit-base' if device.type == 'cuda' else 'vit-small')


def has_fixed_views(cfg: Config) -> bool:
    """Whether it is a frozen ViT on fixed views, as in the presets whose image size comes from the data."""
    return 'vit' in cfg.model.detector.backbone and 'views' in cfg.train_dataloader.dataset


def uses_target(cfg: Config) -> bool:
    return bool(cfg.get('survey')) or needs_target(cfg.model.adapters)


def compose(
    preset: str, method: str, classes: Sequence[str], stock: Config | None, iters: int | None, seed: int
) -> Config:
    """Returns everything but where the data is.

    Args:
        method: A method's name or the path of its config, or several of either joined by ``+``.
        stock: An mmdet config whose detector replaces the preset's.
    """
    cfg = shipped('preset', preset)
    if stock is not None:
        _use_detector(cfg, stock)
    add_method(cfg, method, preset)
    for node in nodes(cfg.model.detector):
        if 'num_classes' in node:
            node['num_classes'] = len(classes)
    set_length(cfg, cfg.train_cfg.max_iters if iters is None else iters)
    set_seed(cfg, seed)
    return cfg


def add_method(cfg: Config, method: str, preset: str = '') -> None:
    """To a config that has none, and draws both domains."""
    # A method may have settings of its own for an optimiser, a preset or a frozen ViT.
    kinds = ['sgd' if cfg.optim_wrapper.optimizer.type == 'SGD' else 'adamw', preset, *['vit'] * has_fixed_views(cfg)]
    names = [method] if Path(method).is_file() else [name.strip() for name in method.split('+')]
    recipe = combine([_method(name, kinds) for name in names])
    cfg.model.adapters = without_stand_ins(recipe.pop('adapters'))
    _take_imports(cfg, recipe)
    cfg.merge_from_dict(recipe)
    if not needs_target(cfg.model.adapters):
        _drop_target(cfg)


def set_seed(cfg: Config, seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise InputError(f'The seed must lie between 0 and {2**32 - 1}, not at {seed}.')
    cfg.randomness = dict(cfg.get('randomness') or {}, seed=seed)
    for views in filter(None, (first(cfg.train_dataloader, 'views') or {}).values()):
        views.seed = seed


def fair_baseline(adapted: Config) -> Config:
    """Returns the same recipe without the target. Detector, source images, views, EMA, rates and length stay.

    It is taken before a survey, whose choices come from the target.
    """
    cfg = LiteralConfig(deepcopy(adapted.to_dict()))
    cfg.model.adapters = adapters_without_target(cfg.model.adapters)
    cfg.method = 'source-only-strong' if cfg.model.adapters else 'source-only'
    cfg.pop('survey', None)
    if 'custom_hooks' in cfg:
        cfg.custom_hooks = hooks_without_target(cfg.custom_hooks)
    if weights := cfg.train_cfg.get('loss_weights'):
        cfg.train_cfg.loss_weights = {name: ramp for name, ramp in weights.items() if name in cfg.model.adapters}
    cfg.train_dataloader.dataset.source.pop('translated', None)  # they have the target's look
    _drop_target(cfg)
    return cfg


def set_data(
    cfg: Config, source: dict[str, Any], target: dict[str, Any], test: dict[str, Any] | None, workers: int
) -> None:
    """Each domain is given as arguments of ``DomainDataset``."""
    cfg.train_dataloader.dataset.source.update(source)
    cfg.train_dataloader.dataset.target.update(target)
    # Without a test set the pipeline is still what predictions and exports need.
    cfg.test_dataloader.dataset.update(test or {**target, 'translated': None})
    if test:
        cfg.val_dataloader.dataset.update(test)
    else:
        cfg.val_dataloader = cfg.val_evaluator = cfg.val_cfg = None
    for loader in filter(None, (cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader)):
        loader.num_workers = workers


def share_batch(cfg: Config, ranks: int) -> None:
    """Gives each rank its part of the batch, rounded up so that all have the same mix of streams."""
    loader, shares = cfg.train_dataloader, shares_of(cfg.train_dataloader.sampler.ratio)
    least = sum(shares.values()) // math.gcd(*shares.values())
    loader.batch_size = least * math.ceil(loader.batch_size / least / ranks)


def drop_pretraining(model: Any) -> None:
    """For a model whose weights all come from a checkpoint: its detector needs no download."""
    for node in nodes(model.get('detector', model)):
        if isinstance(node.get('init_cfg'), dict) and node['init_cfg'].get('type') in ('Pretrained', 'ImageNetWeights'):
            del node['init_cfg']


def _method(name: str, kinds: Sequence[str]) -> dict[str, Any]:
    """A shipped method, in the last of these variants that it has; or the user's own."""
    if not name.endswith('.py'):
        variants = [path for kind in kinds if (path := CONFIGS / '_base_' / 'methods' / kind / f'{name}.py').is_file()]
        return (load_config(variants[-1]) if variants else shipped('method', name)).to_dict()
    own = load_config(name).to_dict()
    adapters = {**own.get('model', {}).pop('adapters', {}), **own.get('adapters', {})}
    if not adapters:
        raise InputError(f'{name} is not a method: it has no adapters.')
    if 'detector' in own.get('model', {}) and 'train_dataloader' in own:  # a whole config, whose setting is replaced
        own = {key: own[key] for key in ('method', 'custom_hooks', 'custom_imports', 'import_paths') if key in own}
    return {'method': Path(name).stem, **own, 'adapters': adapters}


def _take_imports(cfg: Config, other: Any) -> None:
    cfg.custom_imports.imports = list(dict.fromkeys([*imports_of(cfg), *imports_of(other)]))
    other.pop('custom_imports', None)
    if paths := other.pop('import_paths', None):
        cfg.import_paths = [*cfg.get('import_paths', ()), *paths]


def _drop_target(cfg: Config) -> None:
    """Leaves each batch its source images."""
    loader, shares = cfg.train_dataloader, shares_of(cfg.train_dataloader.sampler.ratio)
    loader.batch_size = loader.batch_size * shares.get('source', 0) // sum(shares.values())
    loader.sampler.ratio = (1, 0)
    loader.dataset.pop('streams', None)


def _use_detector(cfg: Config, stock: Config) -> None:
    model = stock.get('model', {})
    detector = model.get('detector', model)
    if 'backbone' in model:  # as an export with adapters keeps it
        detector.backbone = model['backbone']
    if 'backbone' not in detector:
        raise InputError(f'{stock.filename} has no model with a backbone.')
    for node in nodes(detector):
        # The labels are boxes alone.
        for key in ('mask_head', 'mask_roi_extractor', 'pad_mask', 'batch_augments'):
            node.pop(key, None)
        # The same weights, from the hub that the presets use.
        if node.get('type') == 'Pretrained' and (
            name := re.fullmatch(r'torchvision://(resnet\d+)', node['checkpoint'])
        ):
            node.clear()
            node.update(type='ImageNetWeights', weights=f'{name[1]}.tv_in1k')
    if detector.backbone.get('frozen_stages', 0) > 0:
        detector.backbone.frozen_stages = 0  # alignment at a frozen stage would do nothing
    # Some configs leave padding to their own pipeline, and the preset's is used.
    preprocessor = detector.setdefault('data_preprocessor', dict(type='DetDataPreprocessor'))
    preprocessor['pad_size_divisor'] = max(preprocessor.get('pad_size_divisor', 1), 32)
    preprocessor.update(_source_normalisation(stock, preprocessor))
    cfg.model.detector = detector

    # Adam's rates carry over to another batch size, and transformers train at no other.
    wrapper = stock.get('optim_wrapper') or {}
    if str(wrapper.get('optimizer', {}).get('type')).startswith('Adam') and 'constructor' not in wrapper:
        cfg.optim_wrapper.pop('paramwise_cfg', None)
        cfg.optim_wrapper.update({key: wrapper[key] for key in ('paramwise_cfg', 'clip_grad') if wrapper.get(key)})
        cfg.optim_wrapper['optimizer'] = wrapper['optimizer']
    _take_imports(cfg, stock)


def _source_normalisation(stock: Config, preprocessor: dict[str, Any]) -> dict[str, Any]:
    """The ``mean`` and ``std`` that an export was trained with, before a target's colours were folded into them."""
    if 'source_normalisation' in stock:
        return stock.source_normalisation
    # An export of format 1 does not record them. People write a few decimals, and the folding leaves many.
    is_export = re.search(r'^# (Runs in stock MMDetection|Needs the package mmdet_da)', stock.text or '', re.M)
    if not is_export or all(round(value, 4) == value for value in preprocessor.get('std') or ()):
        return {}
    if not preprocessor.get('bgr_to_rgb'):
        raise InputError(f"{stock.filename} has a target's colours in its mean and std. Export its run again.")
    return _IMAGENET


def set_length(cfg: Config, steps: int) -> None:
    if steps < 1:
        raise InputError(f'A run needs at least one step, not {steps}.')
    share = steps / cfg.train_cfg.max_iters
    for scheduler in cfg.param_scheduler:
        if 'milestones' in scheduler:
            scheduler.milestones = [max(round(step * share), 1) for step in scheduler.milestones]
        if 'end' in scheduler:  # a warm-up
            scheduler.end = max(min(scheduler.end, steps // 4), 2)
    cfg.train_cfg.update(max_iters=steps, val_interval=steps)
    cfg.default_hooks.checkpoint.interval = max(steps // _CHECKPOINTS_PER_RUN, 1)
    cfg.default_hooks.logger.interval = cfg.log_processor.window_size = min(max(steps // 30, 1), 50)
