"""Finds the modules that tap names stand for."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InputError, unknown

_PROBE = 128
_NAMES_BY_STRIDE = {4: ('low', 'block3'), 8: ('mid', 'block4'), 16: ('block5',), 32: ('block6',)}


@dataclass(frozen=True)
class Site:
    """A module of the backbone that returns one feature map per pass."""

    path: str
    channels: int
    stride: int
    depth: int
    """Its place in the order in which modules return."""


def box_head(detector: Any) -> tuple[Any, Any]:
    """A two-stage detector's RoI extractor and box head; a cascade's first."""
    if not (getattr(detector, 'with_rpn', False) and getattr(detector, 'with_roi_head', False)):
        raise InputError(
            f'This method needs regions of interest, and {type(detector).__name__} has none. '
            'Use a two-stage detector such as Faster R-CNN, or an image-level method such as ssa-da.'
        )
    extractor, head = detector.roi_head.bbox_roi_extractor, detector.roi_head.bbox_head
    return (extractor[0], head[0]) if isinstance(head, nn.ModuleList) else (extractor, head)


class Taps:
    """A backbone's taps, found by passing a blank image through it.

    A name means the last stage of a given stride, so one method serves any backbone. A backbone with a ``taps``
    attribute, from names to module paths, says where they are itself.
    """

    def __init__(self, backbone: nn.Module) -> None:
        self.sites = _probe(backbone)
        self.names: dict[str, Site] = {}
        # Outer modules come last and win: a bottleneck's first convolution still has the stride of the stage before.
        for site in sorted(self.sites.values(), key=lambda site: (-site.path.count('.'), site.depth)):
            self.names.update(dict.fromkeys((*_NAMES_BY_STRIDE.get(site.stride, ()), 'high'), site))
        self.names.update({name: self.sites[path] for name, path in getattr(backbone, 'taps', {}).items()})

    def __getitem__(self, tap: str) -> Site:
        site = self.names.get(tap) or self.sites.get(tap.removeprefix('backbone.'))
        if site is None:
            stages = [f'backbone.{path}' for path in self.sites if path.count('.') < 2]
            raise unknown('tap', tap, ['image', *self.names, 'roi', *stages])
        return site


def _probe(backbone: nn.Module) -> dict[str, Site]:
    outputs: list[tuple[str, Any]] = []

    def record(path: str, module: nn.Module, args: Any, output: Any) -> None:
        outputs.append((path, output))

    modes = {module: module.training for module in backbone.modules()}
    handles = [module.register_forward_hook(partial(record, path)) for path, module in backbone.named_modules() if path]
    backbone.eval()
    with torch.no_grad():
        backbone(next(backbone.parameters()).new_zeros(1, 3, _PROBE, _PROBE))
    for handle in handles:
        handle.remove()
    for module, mode in modes.items():
        module.training = mode

    paths = [path for path, _ in outputs]
    return {
        path: Site(path, output.shape[1], round(_PROBE / output.shape[2]), depth)
        for depth, (path, output) in enumerate(outputs)
        if isinstance(output, Tensor) and output.ndim == 4 and output.shape[2] == output.shape[3] > 1
        if paths.count(path) == 1
    }
