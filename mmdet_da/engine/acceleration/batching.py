"""Small images pass through a detector together, since each call has a cost that does not shrink with the image."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from torch import Tensor, nn

Loaded = dict[str, Any]  # what a loader yields: a list of ``inputs`` and one of ``data_samples``

_PIXELS = 400_000  # seven images of 256 × 256, or one of the larger presets'
_IMAGES = 8  # however small, each has as many proposals to pool


def batch_is_full(waiting: Sequence[Loaded]) -> bool:
    """Whether to predict these now, rather than wait for another."""
    if len(waiting) >= _IMAGES or not all(map(_is_one_image, waiting)):
        return True
    return sum(one['inputs'][0][0].numel() for one in waiting) >= _PIXELS


def run_batched(step: Callable[[Loaded], list[Any]], waiting: Sequence[Loaded], model: nn.Module) -> list[list[Any]]:
    """``[step(one) for one in waiting]``. Images share a call only if that changes the padding of none."""
    divisor = getattr(getattr(model, 'detector', model).data_preprocessor, 'pad_size_divisor', 1)
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for index, one in enumerate(waiting):
        groups[_kind(one, divisor) if _is_one_image(one) else index].append(index)
    outputs = {}
    for first, *others in groups.values():
        if others:
            joined = {key: [waiting[index][key][0] for index in (first, *others)] for key in waiting[first]}
            outputs.update({index: [output] for index, output in zip((first, *others), step(joined), strict=True)})
        else:
            outputs[first] = step(waiting[first])
    return [outputs[index] for index in range(len(waiting))]


def _is_one_image(loaded: Loaded) -> bool:
    """Not a batch that the config asks for, nor the views of test-time augmentation."""
    inputs = loaded['inputs']
    return isinstance(inputs, list) and len(inputs) == 1 and isinstance(inputs[0], Tensor)


def _kind(loaded: Loaded, divisor: int) -> Hashable:
    padded = tuple(-(-side // divisor) for side in loaded['inputs'][0].shape[1:])
    return padded, loaded['data_samples'][0].get('stream')
