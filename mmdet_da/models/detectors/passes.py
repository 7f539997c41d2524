"""One domain's images on their way through a stock detector. The forward hooks that adapters rely on are all here."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import torch
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox2roi
from torch import Tensor, nn

from ..adapter import Adapter, Step
from ..features import Domain, FeatureMap, RoIFeatures, Size
from ..taps import Site, box_head


class _LastTapReached(Exception):
    pass


def valid_sizes(values: Tensor, images: Tensor, samples: SampleList) -> tuple[Size, ...]:
    """How many rows and columns of a feature map each image covers."""
    (height, width), (padded_height, padded_width) = values.shape[2:], images.shape[2:]
    shapes = (sample.img_shape[:2] for sample in samples)
    return tuple((-(-h * height // padded_height), -(-w * width // padded_width)) for h, w in shapes)


class Pass:
    """Shows the adapters what the detector computes on ``images``, and feeds their rewrites back into it.

    An adapter may fork the batch, as DAdaIN does. The branches then travel through the rest of the backbone stacked
    along the batch axis, and only the first leaves it.

    Args:
        sites: Each adapter's place in the backbone, in the order in which they run; None for the tap ``roi``.
    """

    def __init__(
        self, detector: Any, sites: Mapping[Adapter, Site | None], step: Step, domain: Domain, images: Tensor
    ) -> None:
        self.detector, self.sites, self.step, self.images = detector, sites, step, images
        self.samples = step.samples[domain]
        self.branches = [domain]
        self.trunks: dict[Domain, Sequence[Tensor]] = {}
        """The backbone's outputs, by branch."""

    @contextmanager
    def attached(self) -> Iterator[None]:
        with ExitStack() as hooks:
            for adapter, site in self.sites.items():
                if site is not None:
                    hooks.enter_context(self._module(site).register_forward_hook(partial(self._visit, adapter, site)))
            hooks.enter_context(self.detector.backbone.register_forward_hook(self._part_branches))
            if any(adapter.taps_rois or adapter.reads_rois for adapter in self.sites):
                extractor, head = box_head(self.detector)
                hooks.enter_context(extractor.register_forward_pre_hook(self._note_rois))
                hooks.enter_context(head.fc_cls.register_forward_pre_hook(self._note_roi_features))
                hooks.enter_context(head.register_forward_hook(self._adjust))
            yield

    def run_to(self, last: Site) -> None:
        """Runs the backbone no further than a tap."""

        def stop(*_: Any) -> None:
            raise _LastTapReached

        with self.attached(), self._module(last).register_forward_hook(stop), suppress(_LastTapReached):
            self.detector.backbone(self.images)

    def run_backbone(self) -> None:
        with self.attached():
            self.detector.backbone(self.images)

    def run_box_head(self, branch: Domain, rois: Tensor | None = None) -> None:
        """Takes a branch on from the backbone through the box head, at the given RoIs or at proposals of its own."""
        detector, self.branches = self.detector, [branch]
        levels = detector.neck(self.trunks[branch]) if detector.with_neck else self.trunks[branch]
        extractor, head = box_head(detector)
        with self.attached():
            pooled = extractor(levels[: extractor.num_inputs], self._propose(levels) if rois is None else rois)
            head(detector.roi_head.shared_head(pooled) if detector.with_shared_head else pooled)

    @torch.no_grad()
    def _propose(self, levels: Sequence[Tensor]) -> Tensor:
        """A random pick of the RPN's proposals, as many per image as training samples from a labelled one."""
        rpn, settings = self.detector.rpn_head, self.detector.train_cfg
        count = (settings.rcnn[0] if isinstance(settings.rcnn, list) else settings.rcnn).sampler.num
        metas = [sample.metainfo for sample in self.samples]
        proposals = rpn.predict_by_feat(*rpn(levels), batch_img_metas=metas, cfg=settings.get('rpn_proposal'))
        return bbox2roi([found.bboxes[torch.randperm(len(found))[:count]] for found in proposals])

    def _module(self, site: Site) -> nn.Module:
        return self.detector.backbone.get_submodule(site.path)

    def _visit(self, adapter: Adapter, site: Site, module: nn.Module, args: Any, output: Tensor) -> Tensor:
        sizes = valid_sizes(output, self.images, self.samples)
        parts = output.chunk(len(self.branches)) if len(self.branches) > 1 else [output]
        before = {
            branch: FeatureMap(part, sizes, site.stride) for branch, part in zip(self.branches, parts, strict=True)
        }
        after = adapter.visit(before, self.step)
        if all(feature is before.get(domain) for domain, feature in after.items()):
            return output
        self.branches = list(after)
        values = [feature.values.to(output.dtype) for feature in after.values()]
        return torch.cat(values) if len(values) > 1 else values[0]

    def _part_branches(self, module: nn.Module, args: Any, levels: Sequence[Tensor]) -> Sequence[Tensor]:
        if len(self.branches) == 1:
            self.trunks[self.branches[0]] = levels
        else:
            # A level from below the fork has one part, which all branches share.
            parts = [level.split(len(self.images)) for level in levels]
            for place, branch in enumerate(self.branches):
                self.trunks[branch] = tuple(part[place % len(part)] for part in parts)
        return self.trunks[self.branches[0]]

    def _note_rois(self, module: nn.Module, args: tuple[Any, Tensor]) -> None:
        self._rois = args[1]

    def _note_roi_features(self, module: nn.Module, args: tuple[Tensor]) -> None:
        self.step.rois[self.branches[0]] = RoIFeatures(args[0], self._rois)

    def _adjust(self, module: nn.Module, args: Any, outputs: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        for adapter, site in self.sites.items():
            if site is None:
                outputs = adapter.adjust(*outputs, self.branches[0], self.step)
        return outputs
