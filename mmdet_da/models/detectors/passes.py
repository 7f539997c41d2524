"""One domain's images on their way through a stock detector. The forward hooks that adapters rely on are all here."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import torch
from mmdet.structures.bbox import bbox2roi
from torch import Tensor, nn

from ..adapter import Adapter, Step
from ..features import Domain, FeatureMap, RoIFeatures
from ..taps import Site, box_head


class _LastTapReached(Exception):
    pass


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

    @contextmanager
    def attached(self) -> Iterator[None]:
        with ExitStack() as hooks:
            for adapter, site in self.sites.items():
                if site is not None:
                    hooks.enter_context(self._module(site).register_forward_hook(partial(self._visit, adapter)))
            hooks.enter_context(self.detector.backbone.register_forward_hook(self._keep_first_branch))
            if None in self.sites.values():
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

    def run_trunk(self) -> Sequence[Tensor]:
        with self.attached():
            return self.detector.extract_feat(self.images)

    def run_box_head(self, levels: Sequence[Tensor]) -> None:
        """Passes the best proposals through the box head, as many per image as training samples from labelled ones."""
        extractor, head = box_head(self.detector)
        rcnn = self.detector.train_cfg.rcnn
        count = (rcnn[0] if isinstance(rcnn, list) else rcnn).sampler.num
        with torch.no_grad():
            proposals = self.detector.rpn_head.predict(levels, self.samples, rescale=False)
        rois = bbox2roi([proposal.bboxes[:count] for proposal in proposals])
        with self.attached():
            pooled = extractor(levels[: extractor.num_inputs], rois)
            head(self.detector.roi_head.shared_head(pooled) if self.detector.with_shared_head else pooled)

    def _module(self, site: Site) -> nn.Module:
        return self.detector.backbone.get_submodule(site.path)

    def _visit(self, adapter: Adapter, module: nn.Module, args: Any, output: Tensor) -> Tensor:
        (height, width), (padded_height, padded_width) = output.shape[2:], self.images.shape[2:]
        shapes = (sample.img_shape[:2] for sample in self.samples)
        sizes = tuple((-(-h * height // padded_height), -(-w * width // padded_width)) for h, w in shapes)
        parts = output.chunk(len(self.branches)) if len(self.branches) > 1 else [output]
        before = {domain: FeatureMap(part, sizes) for domain, part in zip(self.branches, parts, strict=True)}
        after = adapter.visit(before, self.step)
        if all(feature is before.get(domain) for domain, feature in after.items()):
            return output
        self.branches = list(after)
        values = [feature.values.to(output.dtype) for feature in after.values()]
        return torch.cat(values) if len(values) > 1 else values[0]

    def _keep_first_branch(self, module: nn.Module, args: Any, levels: Sequence[Tensor]) -> Sequence[Tensor]:
        return levels if len(self.branches) == 1 else tuple(level[: len(self.images)] for level in levels)

    def _note_rois(self, module: nn.Module, args: tuple[Any, Tensor]) -> None:
        self._rois = args[1]

    def _note_roi_features(self, module: nn.Module, args: tuple[Tensor]) -> None:
        self.step.rois[self.branches[0]] = RoIFeatures(args[0], self._rois)

    def _adjust(self, module: nn.Module, args: Any, outputs: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        for adapter, site in self.sites.items():
            if site is None:
                outputs = adapter.adjust(*outputs, self.branches[0], self.step)
        return outputs
