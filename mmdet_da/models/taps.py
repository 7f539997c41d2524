"""Finds the features that tap names stand for, and reads and rewrites them in a module's output."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import torch
from mmengine.utils import apply_to
from torch import Tensor, nn

from ..errors import InputError, unknown
from ..upstream.stages import stage_paths
from .features import Size

_PROBE = 128
_NAMES_BY_STRIDE = {4: ('low', 'block3'), 8: ('mid', 'block4'), 16: ('block5',), 32: ('block6',)}


@dataclass(frozen=True)
class Site:
    """A feature map in what a module of the detector returns, once per pass."""

    path: str
    channels: int
    stride: int
    depth: int
    """Its place in the order in which modules return."""
    level: int | None = None
    """Which of the maps it is, where the module returns a list of them or their tokens in a row."""

    @property
    def in_backbone(self) -> bool:
        return self.path.startswith('backbone.')

    def read(self, output: Any, shapes: Sequence[Size]) -> Tensor:
        """Returns (N, C, H, W). ``shapes`` are those of the maps that tokens, (N, L, C), are made of."""
        if not isinstance(output, Tensor):
            return output[self.level]
        if output.ndim == 4:
            return output
        tokens = output.split([height * width for height, width in shapes], 1)[self.level or 0]
        return tokens.mT.unflatten(2, shapes[self.level or 0])

    def write(self, output: Any, values: Tensor, shapes: Sequence[Size]) -> Any:
        """Returns the output with these values for the map. If they fork the batch, the other maps are repeated."""
        if isinstance(output, Tensor) and output.ndim == 4:
            return values
        is_tokens = isinstance(output, Tensor)
        parts = output.split([height * width for height, width in shapes], 1) if is_tokens else output
        parts = [part if len(part) == len(values) else torch.cat([part] * (len(values) // len(part))) for part in parts]
        parts[self.level or 0] = values.flatten(2).mT if is_tokens else values
        return torch.cat(parts, 1) if is_tokens else type(output)(parts)


def grid(tokens: int, padded: Sequence[int]) -> Size:
    """The rows and columns that this many tokens of an image make: each halving of a side rounds up."""
    stride = 2 ** round(math.log2(padded[0] * padded[1] / tokens) / 2)
    rows = -(-padded[0] // stride)
    rows = rows if tokens % rows == 0 else round(math.sqrt(tokens * padded[0] / padded[1]))
    return rows, tokens // rows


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
    """A detector's taps. Their widths and strides are measured by passing a blank image through it.

    A backbone declares its stages in ``taps``, from names to module paths. Of one that does not, a name means the last
    stage of a given stride, so one method serves any backbone.
    """

    def __init__(self, detector: Any) -> None:
        self.detector = detector

    def __getitem__(self, tap: str) -> Site:
        site = self.stages.get(tap) or self.sites.get(tap) or self.sites.get(f'backbone.{tap}')
        if site := site or self.levels.get(tap):
            return site
        outer = [path for path in self.sites if path.count('.') < 3]
        raise unknown('tap', tap, ['image', *self.stages, *self.levels, 'roi', *outer])

    @cached_property
    def sites(self) -> dict[str, Site]:
        """Each module of the backbone and the neck that returns a map, by its path. Of several maps, the last."""
        calls = Counter(path for path, _ in self._outputs)
        sites = (_site(path, output, depth) for depth, (path, output) in enumerate(self._outputs) if calls[path] == 1)
        return {site.path: site for site in sites if site and '.' in site.path}

    @cached_property
    def stages(self) -> dict[str, Site]:
        backbone = self.detector.backbone
        convolutions = (
            own for own in self.sites.values() if isinstance(self.detector.get_submodule(own.path), nn.Conv2d)
        )
        stem = {'stem': first} if (first := next(convolutions, None)) else {}
        if declared := getattr(backbone, 'taps', None):
            return stem | {name: self.sites[f'backbone.{path}'] for name, path in declared.items()}
        if paths := stage_paths(backbone):
            sites = [self.sites[f'backbone.{path}'] for path in paths]
        else:
            # Outer modules come last and win: a bottleneck's first convolution still has the stage before's stride.
            maps = [site for site in self.sites.values() if site.in_backbone]
            sites = sorted(maps, key=lambda site: (-site.path.count('.'), site.depth))
        by_stride = {site.stride: site for site in sites}
        names = {name: site for stride, site in by_stride.items() for name in _NAMES_BY_STRIDE.get(stride, ())}
        last = round(_PROBE / dict(self._outputs)['backbone'][-1].shape[2])
        return {**stem, **names, 'high': by_stride.get(last, sites[-1])}

    @cached_property
    def levels(self) -> dict[str, Site]:
        """``neck0`` and up, and a DETR's ``encoder0`` and up, from the finest. The bare name is the finest too."""
        depths = {path: (depth, output) for depth, (path, output) in enumerate(self._outputs)}
        if 'neck' not in depths:
            return {}
        depth, maps = depths['neck']
        sites = [Site('neck', own.shape[1], round(_PROBE / own.shape[2]), depth, n) for n, own in enumerate(maps)]
        levels = {'neck': sites[0]} | {f'neck{site.level}': site for site in sites}
        if hasattr(self.detector, 'encoder'):
            sites = [replace(site, path='encoder', depth=depth + 1) for site in sites]
            levels |= {'encoder': sites[0]} | {f'encoder{site.level}': site for site in sites}
        return levels

    @cached_property
    def _outputs(self) -> list[tuple[str, Any]]:
        outputs: list[tuple[str, Any]] = []

        def record(path: str, module: nn.Module, args: Any, output: Any) -> None:
            outputs.append((path, apply_to(output, torch.is_tensor, lambda own: torch.empty_like(own, device='meta'))))

        modes = {module: module.training for module in self.detector.modules()}
        named = [pair for pair in self.detector.named_modules() if pair[0].partition('.')[0] in ('backbone', 'neck')]
        handles = [module.register_forward_hook(partial(record, path)) for path, module in named]
        self.detector.eval()
        with torch.no_grad():
            self.detector.extract_feat(next(self.detector.parameters()).new_zeros(1, 3, _PROBE, _PROBE))
        for handle in handles:
            handle.remove()
        for module, mode in modes.items():
            module.training = mode
        return outputs


def _site(path: str, output: Any, depth: int) -> Site | None:
    level = None
    if isinstance(output, list | tuple) and output and all(getattr(own, 'ndim', 0) == 4 for own in output):
        level, output = len(output) - 1, output[-1]
    if not isinstance(output, Tensor) or output.shape[:1] != (1,):
        return None
    if output.ndim == 4 and output.shape[2] == output.shape[3] > 1:
        return Site(path, output.shape[1], round(_PROBE / output.shape[2]), depth, level)
    if output.ndim == 3 and (side := math.isqrt(output.shape[1])) ** 2 == output.shape[1] > 1:
        return Site(path, output.shape[2], round(_PROBE / side), depth)
    return None
