"""One stream's images on their way through a stock detector. The forward hooks behind the taps are all here."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import torch
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox2roi
from torch import Tensor, nn

from ...errors import InputError
from ...structures import Domain
from ...upstream.private import network_outputs
from ..adapter import Adapter
from ..crowds import predict_whole
from ..features import FeatureMap, RoIFeatures, Size, rounded_up
from ..step import Batch, Step
from ..taps import Site, box_head, grid


class _LastTapReached(Exception):
    pass


def valid_sizes(values: Tensor, batch: Batch) -> tuple[Size, ...]:
    """How many rows and columns of a feature map each image covers."""
    (height, width), (padded_height, padded_width) = values.shape[2:], batch.images.shape[2:]
    return tuple(
        (rounded_up(h * height, padded_height), rounded_up(w * width, padded_width)) for h, w in batch.pixels.sizes
    )


class Pass:
    """Shows the adapters what the detector computes on a batch, and feeds their rewrites back into it.

    An adapter may fork the batch, as DAdaIN does. The branches then travel through the rest of the backbone stacked
    along the batch axis, and only the first leaves it.

    Args:
        sites: Each adapter's place in the detector, in the order in which they run; None for the tap ``roi``.
    """

    def __init__(self, detector: Any, sites: Mapping[Adapter, Site | None], step: Step, batch: Batch) -> None:
        self.detector, self.sites, self.step, self.batch = detector, sites, step, batch
        self.domain = batch.stream.domain
        self.branches = [self.domain]
        self.trunks: dict[Domain, Sequence[Tensor]] = {}
        """The backbone's outputs, by branch."""
        self.has_rois: set[Domain] = set()
        """The branches that have been through the box head."""

    @contextmanager
    def attached(self) -> Iterator[None]:
        detector, passing = self.detector, self.step.passing
        with ExitStack() as hooks:
            hooks.callback(setattr, passing, 'stream', passing.stream)
            passing.stream = self.batch.stream.name
            if getattr(detector, 'encoder', None) and detector.with_neck:
                hooks.enter_context(detector.neck.register_forward_hook(self._note_levels))
            for adapter, site in self.sites.items():
                if site is not None:
                    visit = partial(self._visit, adapter, site)
                    hooks.enter_context(detector.get_submodule(site.path).register_forward_hook(visit))
            hooks.enter_context(detector.backbone.register_forward_hook(self._part_branches))
            if any(adapter.taps_rois or adapter.reads_rois for adapter in self.sites):
                extractor, head = box_head(detector)
                hooks.enter_context(extractor.register_forward_pre_hook(self._note_rois))
                hooks.enter_context(head.fc_cls.register_forward_pre_hook(self._note_roi_features))
                hooks.enter_context(head.register_forward_hook(self._adjust))
            yield

    def predict(self, samples: SampleList, rescale: bool, grow: bool) -> SampleList:
        """Gives these samples of the batch their ``pred_instances``. ``grow`` makes room for a crowd's."""
        with self.attached():
            return predict_whole(self.detector, self.batch.images, samples, rescale, grow)

    @property
    def aligns_rois(self) -> bool:
        return any(adapter.taps_rois and not adapter.at_inference for adapter in self.sites)

    def run_to_last_tap(self) -> None:
        """Runs the detector no further than the adapters need, but for the box head: see ``run_box_head``."""
        paths = [site.path for site in sorted(filter(None, self.sites.values()), key=lambda site: site.depth)]
        if self.aligns_rois:
            paths = ['backbone']
        if not paths:
            return

        def stop(*_: Any) -> None:
            raise _LastTapReached

        last = self.detector.get_submodule(paths[-1])
        with self.attached(), last.register_forward_hook(stop), suppress(_LastTapReached):
            network_outputs(self.detector, self.batch.images, self.batch.samples)

    def run_box_head(self) -> None:
        """Takes the unmixed branch on through the box head, if adapters align RoIs and it has not been there yet.

        It is pooled at the RoIs of its mixed twin, or else at proposals of its own.
        """
        if not self.aligns_rois or self.domain in self.has_rois:
            return
        detector, self.branches, trunk = self.detector, [self.domain], self.trunks[self.domain]
        extractor, head = box_head(detector)
        with self.attached():
            levels = detector.neck(trunk) if detector.with_neck else trunk
            pooled = extractor(levels[: extractor.num_inputs], self._rois if self.has_rois else self._propose(levels))
            head(detector.roi_head.shared_head(pooled) if detector.with_shared_head else pooled)

    @torch.no_grad()
    def _propose(self, levels: Sequence[Tensor]) -> Tensor:
        """A random pick of the RPN's proposals, as many per image as training samples from a labelled one."""
        rpn, settings = self.detector.rpn_head, self.detector.train_cfg
        count = (settings.rcnn[0] if isinstance(settings.rcnn, list) else settings.rcnn).sampler.num
        metas = [sample.metainfo for sample in self.batch.samples]
        proposals = rpn.predict_by_feat(*rpn(levels), batch_img_metas=metas, cfg=settings.get('rpn_proposal'))
        return bbox2roi([found.bboxes[torch.randperm(len(found))[:count]] for found in proposals])

    def _visit(self, adapter: Adapter, site: Site, module: nn.Module, args: Any, output: Any) -> Any:
        shapes: Sequence[Size] = ()
        if site.path == 'encoder':
            shapes = self._level_shapes
        elif isinstance(output, Tensor) and output.ndim == 3:
            shapes = [grid(output.shape[1], self.batch.images.shape[2:])]
        values = site.read(output, shapes)
        # Above the backbone, and beside a fork, there is only the first branch.
        parts = values.split(len(self.batch.images)) if len(values) > len(self.batch.images) else [values]
        sizes = valid_sizes(values, self.batch)
        before = {own: FeatureMap(part, sizes, site.stride) for own, part in zip(self.branches, parts, strict=False)}
        after = adapter.visit(before, self.step)
        if all(feature is before.get(domain) for domain, feature in after.items()):
            return output
        if len(after) > len(before):
            if not site.in_backbone:
                raise InputError(f'{type(adapter).__name__} forks the batch, so its tap must be in the backbone.')
            self.branches = list(after)
        parts = [feature.values.to(values.dtype) for feature in after.values()]
        return site.write(output, torch.cat(parts) if len(parts) > 1 else parts[0], shapes)

    def _part_branches(self, module: nn.Module, args: Any, levels: Sequence[Tensor]) -> Sequence[Tensor]:
        if len(self.branches) == 1:
            self.trunks[self.branches[0]] = levels
        else:
            # A level from below the fork has one part, which all branches share.
            parts = [level.split(len(self.batch.images)) for level in levels]
            for index, branch in enumerate(self.branches):
                self.trunks[branch] = tuple(part[index % len(part)] for part in parts)
        return self.trunks[self.branches[0]]

    def _note_levels(self, module: nn.Module, args: Any, levels: Sequence[Tensor]) -> None:
        self._level_shapes = [(level.shape[2], level.shape[3]) for level in levels]

    def _note_rois(self, module: nn.Module, args: tuple[Any, Tensor]) -> None:
        self._rois = args[1]

    def _note_roi_features(self, module: nn.Module, args: tuple[Tensor]) -> None:
        self.step.rois[self.branches[0]] = RoIFeatures(args[0], self._rois, len(self.batch.images))
        self.has_rois.add(self.branches[0])

    def _adjust(self, module: nn.Module, args: Any, outputs: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        for adapter, site in self.sites.items():
            if site is None:
                outputs = adapter.adjust(*outputs, self.branches[0], self.step)
        return outputs
