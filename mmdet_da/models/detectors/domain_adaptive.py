"""Any stock detector plus named adapters."""

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from typing import Any, cast

import torch
from mmdet.models.detectors import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample, SampleList
from torch import Tensor, nn

from ...errors import InputError
from ..adapter import Adapter, Batch, Batches, ImageAdapter, Losses, Step, Strength
from ..features import Domain
from ..images import MeanTeacher, MovingAverage
from ..taps import Site, Taps, box_head
from .passes import Pass
from .preprocessor import DualDomainPreprocessor


@MODELS.register_module()
class DomainAdaptiveDetector(BaseDetector):
    """Trains ``detector`` on labelled source images while ``adapters`` align it with unlabelled target images.

    Args:
        detector: The config of any mmdet detector.
        adapters: Adapter configs by name. ``None`` drops an inherited one.
        backbone: The detector's, if its config has none. Exports keep it here, where ``init_detector`` looks for it.

    Attributes:
        strength: Where the schedule stands. ``AdversarialTrainLoop`` sets it before each step.
        last_step: What the last training pass saw, for hooks that add losses.
    """

    def __init__(
        self,
        detector: dict[str, Any],
        adapters: Mapping[str, dict[str, Any] | None] | None = None,
        backbone: dict[str, Any] | None = None,
    ) -> None:
        # From a copy, because mmdet's detectors write into the config that they are given.
        stock = MODELS.build(deepcopy(detector), default_args=backbone and dict(backbone=backbone))
        super().__init__(data_preprocessor=DualDomainPreprocessor(stock.data_preprocessor))
        self.detector = stock
        self.adapters = cast(Any, nn.ModuleDict())
        self.strength = Strength()
        self.last_step: Step | None = None
        self._sites: dict[str, Site | None] = {}
        self._taps: Taps | None = None
        # By name, since a dumped config has its keys sorted and must give the same model.
        for name, config in sorted((adapters or {}).items()):
            if config is not None:
                self.attach(name, config)
        for adapter in sorted(self.adapters.values(), key=lambda adapter: adapter.order):
            adapter.link(self.adapters, self.detector)
        averages = [name for name, adapter in self.adapters.items() if isinstance(adapter, MovingAverage)]
        if len(averages) > 1:
            raise InputError(f'A model has one moving average or teacher at most, not {" and ".join(averages)}.')
        for name in averages:
            twin = deepcopy(self).requires_grad_(False).eval()
            del twin.adapters[name]
            self.adapters[name].model = twin

    @property
    def average(self) -> MovingAverage | None:
        return next((adapter for adapter in self.adapters.values() if isinstance(adapter, MovingAverage)), None)

    @property
    def final(self) -> 'DomainAdaptiveDetector':
        """The model that predicts and is exported."""
        return self.average.model if self.average and self.average.predicts else self

    @property
    def role(self) -> str | None:
        """Which model ``final`` is, where there are two."""
        return None if not self.average else self.average.role if self.average.predicts else 'student'

    def attach(self, name: str, config: Mapping[str, Any]) -> Adapter:
        """Builds an adapter to the width of its tap."""
        if 'loss' in name or '.' in name or hasattr(self.adapters, name):
            raise InputError(f'An adapter cannot be named {name!r}: the name is taken, or has "loss" or a dot in it.')
        if 'tap' not in config or 'type' not in config:
            raise InputError(f'The adapter {name!r} needs a type and a tap, and has only {", ".join(config)}.')
        if config['tap'] == 'image':
            site, channels = None, 3
        elif config['tap'] == 'roi':
            site, channels = None, box_head(self.detector)[1].fc_cls.in_features
        else:
            self._taps = self._taps or Taps(self.detector.backbone)
            site = self._taps[config['tap']]
            channels = site.channels
        try:
            adapter = MODELS.build(dict(config), default_args=dict(in_channels=channels))
        except (TypeError, KeyError) as error:  # a misspelt option or type
            raise InputError(f'The adapter {name!r} cannot be built: {error}') from error
        if (adapter.taps_rois, isinstance(adapter, ImageAdapter)) != (adapter.tap == 'roi', adapter.tap == 'image'):
            raise InputError(
                f'The adapter {name!r}, a {type(adapter).__name__}, cannot work at the tap {adapter.tap!r}.'
            )
        self.adapters[name], self._sites[name] = adapter, site
        return adapter

    def start(self, pairs: Callable[[], Iterable[Batches]]) -> None:
        """Lets adapters measure the domains before a run's first step."""
        for adapter in self._ahead(at_inference=False):
            adapter.start(pairs())

    def loss(self, inputs: Mapping[Domain, Tensor], data_samples: Mapping[Domain, SampleList]) -> Losses:
        """The detector's losses on the source, and each adapter's as ``<name>.<term>``."""
        step = self.last_step = Step(dict(data_samples), self.strength)
        adapting = self.strength.adapting and any(adapter.needs_target for adapter in self.adapters.values())
        if adapting and 'target' not in inputs:
            raise InputError('The adapters need target images in every batch: give DualDomainSampler a share of them.')
        domains: tuple[Domain, ...] = ('source', 'target') if adapting else ('source',)
        batches = self._prepare(
            {domain: Batch(inputs[domain], data_samples[domain]) for domain in domains}, step, False
        )
        if adapting:
            losses = self._adapting_loss(batches, step)
        else:
            source = Pass(self.detector, self._running(at_inference=True), step, 'source', batches['source'].images)
            with source.attached():
                losses = self.detector.loss(source.images, source.samples)

        # DDP waits for a gradient of every parameter. Adapters get none in burn-in, nor some heads without boxes.
        has_boxes = any(len(sample.gt_instances) for sample in step.samples['source'])
        idle = self.parameters() if not has_boxes else () if adapting else self.adapters.parameters()
        if zeros := [parameter.sum() * 0 for parameter in idle if parameter.requires_grad]:
            losses['loss_idle'] = torch.stack(zeros).sum()
        return losses

    def _adapting_loss(self, batches: Batches, step: Step) -> Losses:
        sites, teacher = self._running(at_inference=False), self.average
        source, target = (Pass(self.detector, sites, step, domain, batch.images) for domain, batch in batches.items())
        aligns_rois = any(adapter.taps_rois and not adapter.at_inference for adapter in sites)
        taught: dict[Adapter, Losses] = {}

        # The target goes first, for adapters that restyle the source after it, and no further than it is needed.
        if isinstance(teacher, MeanTeacher):
            with target.attached():
                taught[teacher] = teacher.teach(self.detector, batches['target'], step)
        elif aligns_rois:
            target.run_backbone()
        elif tapped := [site for site in sites.values() if site]:
            target.run_to(max(tapped, key=lambda site: site.depth))
        with source.attached():
            losses = self.detector.loss(source.images, source.samples)
        if aligns_rois and not taught:
            target.run_box_head('target')
        if aligns_rois and 'mixed' in step.rois:
            source.run_box_head('source', step.rois['mixed'].rois)

        for name, adapter in self.adapters.items():
            losses.update(self.weigh(name, taught.get(adapter) or adapter.loss(step)))
        return losses

    def weigh(self, name: str, terms: Losses) -> Losses:
        """An adapter's terms under its name, the losses among them times its scheduled weight."""
        weight = self.adapters[name].loss_weight * self.strength.weights.get(name, 1.0)
        return {f'{name}.{term}': value * weight if 'loss' in term else value for term, value in terms.items()}

    def predict(self, inputs: Tensor, data_samples: SampleList, rescale: bool = True) -> SampleList:
        looking = self.final.inference(inputs, data_samples)
        with looking.attached():
            samples = looking.detector.predict(looking.images, data_samples, rescale=rescale)
        for sample in samples if self.role else ():
            sample.set_metainfo(dict(predicted_by=self.role))
        return samples

    def _forward(self, inputs: Tensor, data_samples: SampleList | None = None) -> Any:
        looking = self.final.inference(inputs, data_samples)
        with looking.attached():
            return looking.detector._forward(looking.images, data_samples)

    def extract_feat(self, inputs: Tensor) -> Any:
        looking = self.final.inference(inputs, None)
        with looking.attached():
            return looking.detector.extract_feat(looking.images)

    def inference(self, inputs: Tensor, samples: SampleList | None) -> Pass:
        """A pass with only the adapters that predictions depend on. Unmarked images are the target's."""
        samples = samples or [DetDataSample(metainfo=dict(img_shape=inputs.shape[2:]))] * len(inputs)
        domain = samples[0].get('domain', 'target')
        step = Step({domain: samples})
        images = self._prepare({domain: Batch(inputs, samples)}, step, at_inference=True)[domain].images
        return Pass(self.detector, self._running(at_inference=True), step, domain, images)

    def _prepare(self, batches: Batches, step: Step, at_inference: bool) -> Batches:
        for adapter in self._ahead(at_inference):
            batches = adapter.prepare(batches, step)
        step.samples.update({domain: batch.samples for domain, batch in batches.items()})
        return batches

    def _ahead(self, at_inference: bool) -> list[ImageAdapter]:
        return [adapter for adapter, _ in self._in_order(at_inference) if isinstance(adapter, ImageAdapter)]

    def _running(self, at_inference: bool) -> dict[Adapter, Site | None]:
        return {adapter: site for adapter, site in self._in_order(at_inference) if adapter.tap != 'image'}

    def _in_order(self, at_inference: bool) -> list[tuple[Adapter, Site | None]]:
        sites = [(adapter, self._sites[name]) for name, adapter in self.adapters.items()]
        return sorted((pair for pair in sites if pair[0].at_inference or not at_inference), key=lambda p: p[0].order)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        """Takes a stock detector's checkpoint too, and refuses one that has nothing for this model."""
        own = self.detector.state_dict().keys()
        if not any(f'{prefix}detector.{key}' in state_dict for key in own):
            stock = [key for key in own if prefix + key in state_dict]
            if not stock:
                raise InputError(
                    f'The checkpoint matches no weight of this model. It starts with {list(state_dict)[:3]}.'
                )
            for key in stock:
                state_dict[f'{prefix}detector.{key}'] = state_dict.pop(prefix + key)
        for name, adapter in self.adapters.items():
            if isinstance(adapter, MovingAverage):  # where the checkpoint has none, it starts as the model itself
                for key in adapter.model.state_dict():
                    if prefix + key in state_dict:
                        state_dict.setdefault(f'{prefix}adapters.{name}.model.{key}', state_dict[prefix + key])
        super()._load_from_state_dict(state_dict, prefix, *args)
