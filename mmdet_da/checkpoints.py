"""What a checkpoint says of itself, and the weights that a new run takes from it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from .errors import InputError, say

_COPY = re.compile(r'(adapters\.\w+\.model\.)detector\.')
_FROZEN = 'detector.backbone.vit.'  # an export holds these, and a model's state dict does not
_LEFT_BEHIND = re.compile(rf'\.mask_head\.|\.num_batches_tracked$|^{_FROZEN}')  # the labels are boxes alone


def classes_of(stored: Mapping[str, Any]) -> list[str]:
    """In the order of the head's outputs, as mmdet 3 or mmdet 2 stores them. Empty if it does not say."""
    meta = stored.get('meta') or {}
    named = {key.lower(): value for key, value in (meta.get('dataset_meta') or meta).items()}
    return list(named.get('classes') or ())


def progress_of(stored: Mapping[str, Any]) -> tuple[int, int] | None:
    """The step at which one of this package's checkpoints or exports was saved, and its run's length."""
    meta = stored.get('meta') or {}
    steps = meta.get('max_iters') or stored.get('message_hub', {}).get('runtime_info', {}).get('max_iters')
    return (meta['iter'], steps) if 'format_version' in meta and 'iter' in meta and steps else None


def say_if_unfinished(stored: Mapping[str, Any], path: str | Path) -> None:
    if (progress := progress_of(stored)) and progress[0] < progress[1]:
        say(f'{path} holds step {progress[0]} of {progress[1]}: these are the weights of an unfinished run.')


def weights_of(stored: Mapping[str, Any], path: str | Path) -> dict[str, Tensor]:
    """Under the names of a ``DomainAdaptiveDetector``, also where they are a stock detector's."""
    weights = stored.get('state_dict', stored)
    weights = {str(key).removeprefix('module.'): value for key, value in weights.items() if isinstance(value, Tensor)}
    if not weights:
        raise InputError(f'{path} holds no weights.')
    is_stock = not any(key.startswith('detector.') for key in weights)
    return {f'detector.{key}': value for key, value in weights.items()} if is_stock else weights


def starting_weights(stored: Mapping[str, Any], model: nn.Module, path: str | Path) -> dict[str, Tensor]:
    """A whole state dict for a new run of ``model``: the checkpoint's scored model, and its own where that has none."""
    weights, meta, own = weights_of(stored, path), stored.get('meta') or {}, model.state_dict()
    copy = next((found[1] for found in map(_COPY.match, weights) if found), None)
    if copy and meta.get('scored') != 'student':
        weights |= {key.removeprefix(copy): value for key, value in weights.items() if key.startswith(copy)}
    weights |= meta.get('source_statistics', {})

    if heads := check_same_detector(weights, model, path, other_classes=True):
        say(f'{path} is for other classes, so the {len(heads)} weights that have an output per class start anew.')
    fitting = {key: value for key, value in weights.items() if key in own and value.shape == own[key].shape}
    for key, value in fitting.items():
        if not value.isfinite().all():
            raise InputError(f'{path}: the weight {key} is not finite.')
    return {**own, **fitting, **{key: value for key, value in weights.items() if key.startswith(_FROZEN)}}


def check_same_detector(
    weights: Mapping[str, Tensor], model: nn.Module, path: str | Path, other_classes: bool = False
) -> list[str]:
    """Refuses the weights of another detector. Returns those that differ by the count of classes, if allowed."""
    own = model.state_dict()
    keys = [key for key in {**own, **weights} if key.startswith('detector.') and not _LEFT_BEHIND.search(key)]
    odd = [key for key in keys if key not in own or key not in weights or own[key].shape != weights[key].shape]
    heads = [key for key in odd if other_classes and _is_per_class(key, own.get(key), weights.get(key))]
    if wrong := [key for key in odd if key not in heads]:
        there, here = (tuple(side[wrong[0]].shape) if wrong[0] in side else 'absent' for side in (weights, own))
        raise InputError(
            f'{path} is a checkpoint of another detector: {len(wrong)} weights do not fit, such as '
            f'{wrong[0].removeprefix("detector.")}, which is {there} there and {here} here. '
            'Give the config that it was trained with, as --detector or --preset.'
        )
    return heads


def _is_per_class(key: str, own: Tensor | None, stored: Tensor | None) -> bool:
    if own is None or stored is None or key.split('.')[1] in ('backbone', 'neck', 'rpn_head'):
        return False
    return own.shape[1:] == stored.shape[1:] and bool(re.search(r'cls|reg|label|center_prior|conv_pred', key))
