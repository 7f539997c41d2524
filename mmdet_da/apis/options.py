"""Applying ``--cfg-options``. An override that nothing would read is an error."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..config_tree import nodes
from ..errors import InputError, unknown
from ..upstream.private import tree_of

_TOP_LEVEL = (
    *inspect.signature(Runner).parameters,
    *('custom_imports', 'import_paths', 'runner_type', 'model_wrapper_cfg', 'find_unused_parameters', 'sync_bn'),
    *('compile', 'activation_checkpointing', 'efficient_conv_bn_eval', 'tta_model', 'tta_pipeline'),
    *('method', 'adapt', 'survey', 'tiling', 'data_root', 'fog_level'),
)
_FOR_EVERY_DOMAIN = dict(data_root=('BenchmarkDomain', 'DemoDomain'), fog_level=('BenchmarkDomain',))
# mmdet and mmengine look keys up in these dicts, and pass over any other. Those that a config has are known too.
_LOOKED_UP = {
    'model.detector.train_cfg': (),
    'model.detector.test_cfg': ('score_thr', 'nms_pre', 'max_per_img', 'min_bbox_size', 'nms', 'class_agnostic'),
    'optim_wrapper.paramwise_cfg': (
        *('custom_keys', 'lr_mult', 'decay_mult', 'bias_lr_mult', 'bias_decay_mult', 'norm_decay_mult'),
        *('flat_decay_mult', 'dwconv_decay_mult', 'dcn_offset_lr_mult', 'bypass_duplicate'),
    ),
    'env_cfg': ('cudnn_benchmark', 'mp_cfg', 'dist_cfg', 'resource_limit'),
    'auto_scale_lr': ('enable', 'base_batch_size'),
}
_CUSTOM_KEYS = 'optim_wrapper.paramwise_cfg.custom_keys.'


def apply_options(cfg: Config, options: Mapping[str, Any]) -> None:
    """Merges overrides by dotted key, and hands a top-level ``data_root`` or ``fog_level`` to the data sets."""
    for key in _leaves(options):
        _check_key(cfg, key)
    try:
        cfg.merge_from_dict(dict(options))
    except (TypeError, KeyError, AssertionError) as error:
        raise InputError(f'--cfg-options cannot be applied: {error}') from None
    for key, kinds in _FOR_EVERY_DOMAIN.items():
        # A DomainDataset's path may have the root in it already, unless it takes one.
        takers = [
            node
            for node in nodes(tree_of(cfg))
            if node.get('type') in kinds or (node.get('type') == 'DomainDataset' and key in node)
        ]
        if key in options and not takers:
            raise InputError(f'Nothing reads {key} in this config: none of its data sets has one. Set their paths.')
        if key in cfg:
            for node in takers:
                node[key] = cfg[key]


def _leaves(options: Mapping[str, Any], prefix: str = '') -> Iterator[str]:
    for key, value in options.items():
        if isinstance(value, Mapping) and value and 'type' not in value:
            yield from _leaves(value, f'{prefix}{key}.')
        else:
            yield prefix + key


def _check_key(cfg: Config, key: str) -> None:
    top, *below = key.split('.')
    if top == 'adapters':
        raise InputError('The adapters are under "model": write model.adapters.NAME.KEY=VALUE.')
    if top not in _TOP_LEVEL:
        near = [f'{own}.{top}' for own, value in cfg.items() if isinstance(value, dict) and top in value]
        hint = (
            f' Did you mean {near[0]}?' if near else " A config's own variables are spent by the time it is overridden."
        )
        raise InputError(f'Nothing reads the setting {top!r}.{hint}')
    if below and top in cfg and cfg[top] is None:
        raise InputError(f'Nothing reads {key}: this run has no {top}.')

    node: Any = tree_of(cfg)
    for depth, part in enumerate((top, *below)):
        if not isinstance(node, dict):
            return
        if part not in node:
            bag = next((bag for bag in _LOOKED_UP if key.startswith(f'{bag}.') and depth > bag.count('.')), None)
            last = key.rpartition('.')[2] if key.startswith(_CUSTOM_KEYS) else part
            # What has a type is built, and its constructor names what it does not know.
            if bag and 'type' not in node and last not in (*_LOOKED_UP[bag], '_delete_', 'lr', 'weight_decay'):
                raise unknown(f'setting in {".".join(key.split(".")[:depth])}:', last, {*node, *_LOOKED_UP[bag]})
            if last in _LOOKED_UP['model.detector.test_cfg'] and 'rcnn' in node:
                raise InputError(f'Nothing reads {key}: a two-stage detector has {last} under rcnn and rpn.')
            return
        node = node[part]


class CustomKeysHook(Hook):
    """Refuses an override of the learning rate or decay for a name that no parameter has."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        keys = (key for key in _leaves(options) if key.startswith(_CUSTOM_KEYS))
        self.names = [key.removeprefix(_CUSTOM_KEYS).split('.')[0] for key in keys]

    def before_run(self, runner: Runner) -> None:
        parameters = [name for name, _ in runner.model.named_parameters()]
        for name in self.names:
            if not any(name in parameter for parameter in parameters):
                parts = dict.fromkeys(part for parameter in parameters for part in parameter.split('.')[:2])
                raise unknown('part of the model in custom_keys:', name, parts)
