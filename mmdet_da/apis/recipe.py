"""Composes a run's config from a preset, a method, a detector and the user's data."""

import re
from collections.abc import Sequence
from typing import Any

from mmdet.registry import MODELS
from mmengine.config import Config

from ..config_tree import nodes
from ..errors import InputError
from .configs import CONFIGS, load_config, shipped

_CHECKPOINTS_PER_RUN = 10


def compose(
    preset: str, method: str, classes: Sequence[str], stock: Config | None, iters: int | None, seed: int
) -> Config:
    """Everything but where the data is. ``stock`` is an mmdet config whose detector replaces the preset's."""
    cfg, recipe = shipped('preset', preset), shipped('method', method)
    if stock is not None:
        _use_detector(cfg, stock)
    # A method may have settings of its own for an optimiser or for a preset.
    for kind in ('sgd' if cfg.optim_wrapper.optimizer.type == 'SGD' else 'adamw', preset):
        if (variant := CONFIGS / '_base_' / 'methods' / kind / f'{method}.py').is_file():
            recipe = load_config(variant)
    cfg.model.adapters = recipe.pop('adapters')
    cfg.merge_from_dict(recipe.to_dict())
    if not any(MODELS.get(adapter.type).needs_target for adapter in cfg.model.adapters.values()):
        ratio = cfg.train_dataloader.sampler.ratio
        cfg.train_dataloader.batch_size = cfg.train_dataloader.batch_size * ratio[0] // sum(ratio)
        cfg.train_dataloader.sampler.ratio = (1, 0)
    for node in nodes(cfg.model):
        if 'num_classes' in node:
            node['num_classes'] = len(classes)
    _set_length(cfg, cfg.train_cfg.max_iters if iters is None else iters)
    if not 0 <= seed < 2**32:
        raise InputError(f'The seed must lie between 0 and {2**32 - 1}, not at {seed}.')
    cfg.randomness = dict(seed=seed)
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


def drop_pretraining(model: Any) -> None:
    """For a model whose weights all come from a checkpoint: nothing needs downloading."""
    for node in nodes(model):
        if isinstance(node.get('init_cfg'), dict) and node['init_cfg'].get('type') in ('Pretrained', 'ImageNetWeights'):
            del node['init_cfg']


def _use_detector(cfg: Config, stock: Config) -> None:
    detector = stock.get('model', {})
    detector = detector.get('detector', detector)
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
    cfg.model.detector = detector

    # Adam's rates carry over to another batch size, and transformers train at no other.
    wrapper = stock.get('optim_wrapper') or {}
    if str(wrapper.get('optimizer', {}).get('type')).startswith('Adam') and 'constructor' not in wrapper:
        cfg.optim_wrapper.pop('paramwise_cfg', None)
        cfg.optim_wrapper.update({key: wrapper[key] for key in ('paramwise_cfg', 'clip_grad') if wrapper.get(key)})
        cfg.optim_wrapper['optimizer'] = wrapper['optimizer']
    if imports := stock.get('custom_imports', {}).get('imports'):
        cfg.custom_imports.imports += [imports] if isinstance(imports, str) else imports


def _set_length(cfg: Config, steps: int) -> None:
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
