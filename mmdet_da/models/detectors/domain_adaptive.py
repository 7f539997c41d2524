"""Any stock detector, fed by streams, with named adapters at its taps."""

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, cast

import torch
from mmdet.models.detectors import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample, SampleList
from torch import Tensor, nn

from ...errors import InputError
from ...structures import TARGET
from ...upstream.private import network_outputs
from ..adapter import Adapter, ImageAdapter, Losses
from ..ignored_regions import blanked, spare_ignored_regions
from ..labellers import Labeller
from ..labellers.student_loss import student_loss
from ..step import Batch, Batches, Phase, Step
from ..taps import Site, Taps, box_head
from .passes import Pass
from .preprocessor import StreamPreprocessor


@MODELS.register_module()
class DomainAdaptiveDetector(BaseDetector):
    """Trains ``detector`` on its streams, while ``adapters`` label them, view them and align their features.

    Args:
        detector: The config of any mmdet detector.
        adapters: Adapter configs by name. ``None`` drops an inherited one.
        backbone: The detector's, if its config has none. Exports keep it here, where ``init_detector`` looks for it.
        caps_grow: False to keep the detector's ``max_per_img`` in crowded images too, as a protocol may ask.

    Attributes:
        phases: What the schedule sets for each adapter, by name. ``AdversarialTrainLoop`` renews it before each step.
        last_step: What the last training pass saw of the student's view, for hooks that add losses.
    """

    def __init__(
        self,
        detector: dict[str, Any],
        adapters: Mapping[str, dict[str, Any] | None] | None = None,
        backbone: dict[str, Any] | None = None,
        caps_grow: bool = True,
    ) -> None:
        # From a copy, because mmdet's detectors write into the config that they are given.
        stock = MODELS.build(deepcopy(detector), default_args=backbone and dict(backbone=backbone))
        super().__init__(data_preprocessor=StreamPreprocessor(stock.data_preprocessor))
        self.detector, self.caps_grow = stock, caps_grow
        self.adapters = cast(Any, nn.ModuleDict())
        self.phases: Mapping[str, Phase] = {}
        self.last_step: Step | None = None
        self._spares_ignored_regions = spare_ignored_regions(stock)
        self._taps = Taps(stock)
        self._sites: dict[str, Site | None] = {}
        # By name, since a dumped config has its keys sorted and must give the same model.
        for name, config in sorted((adapters or {}).items()):
            if config is not None:
                self.attach(name, config)
        for adapter in self._in_order(self.adapters.values()):
            adapter.link(self.adapters, self.detector)
        for adapter in self.adapters.values():
            adapter.bind(self)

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
        """Lets views and labellers measure the streams before a run's first step."""
        for adapter in self._in_order(self.adapters.values()):
            if adapter.tap == 'image':
                adapter.start(pairs())

    # Training

    def loss(self, inputs: Mapping[str, Tensor], data_samples: Mapping[str, SampleList]) -> Losses:
        """Returns the detector's losses on the source, and as ``<name>.<term>`` each other stream's and adapter's."""
        phases = {adapter: self.phases.get(name, Phase()) for name, adapter in self.adapters.items()}
        active = [adapter for adapter, phase in phases.items() if phase.active]
        step = self.last_step = Step(self._streams(inputs, data_samples, active), phases)
        labellers = self._label(step, [adapter for adapter in active if isinstance(adapter, Labeller)])
        loaded, losses = step.batches, {}

        passes = self._passes(step, [adapter for adapter in active if adapter.view == 'student'])
        for name, own in passes.items():
            if own.batch.stream.labelled:
                losses.update(self._detector_loss(own))
            elif labeller := labellers.get(name):
                with own.attached():
                    terms = student_loss(self.detector, own.batch, self.adapters[labeller], step)
                _add(losses, self.weigh(labeller, terms))
            else:
                own.run_to_last_tap()
        for own in passes.values():
            own.run_box_head()

        steps = dict(student=step, plain=self._plain_step(Step(loaded, phases), active))
        for name, adapter in self.adapters.items():
            if adapter in active:
                losses.update(self.weigh(name, adapter.loss(steps[adapter.view])))
        return losses | self._idle_loss(step, active)

    def weigh(self, name: str, terms: Losses) -> Losses:
        """An adapter's terms under its name, the losses among them times its scheduled weight."""
        weight = self.adapters[name].loss_weight * self.phases.get(name, Phase()).weight
        return {f'{name}.{term}': value * weight if 'loss' in term else value for term, value in terms.items()}

    def _streams(
        self, inputs: Mapping[str, Tensor], samples: Mapping[str, SampleList], active: list[Adapter]
    ) -> Batches:
        """The batches that this step looks at, the source's first."""
        batches = [Batch(images, samples[name]) for name, images in inputs.items()]
        if not any(adapter.needs_target and (adapter.tap != 'image' or not adapter.at_inference) for adapter in active):
            batches = [batch for batch in batches if batch.stream.labelled]
        elif not any(batch.stream.domain == 'target' for batch in batches):
            raise InputError('The adapters need target images in every batch: give DualDomainSampler a share of them.')
        if not self._spares_ignored_regions:
            batches = list(map(blanked, batches))
        return {own.stream.name: own for own in sorted(batches, key=lambda own: (own.stream.domain, own.stream.name))}

    def _label(self, step: Step, labellers: list[Labeller]) -> dict[str, str]:
        """Gives unlabelled streams their pseudo-labels. Returns the name of each one's labeller."""
        names, by_stream = {adapter: name for name, adapter in self.adapters.items()}, {}
        for labeller in labellers:
            unlabelled = [name for name, batch in step.batches.items() if not batch.stream.labelled]
            for name in labeller.streams or unlabelled:
                if name not in unlabelled or name in by_stream:
                    raise InputError(
                        f'{names[labeller]!r} cannot label the stream {name!r}. Each of the unlabelled ones, '
                        f'{unlabelled}, takes one labeller: choose with their option "streams".'
                    )
                batch, by_stream[name] = step.batches[name], names[labeller]
                pairs = zip(batch.samples, labeller.pseudo_labels(batch, step), strict=True)
                samples = [type(own)(metainfo=own.metainfo, gt_instances=labels) for own, labels in pairs]
                step.batches[name] = replace(batch, samples=samples)
        if not (by_stream or any(batch.stream.labelled for batch in step.batches.values())):
            raise InputError(
                'No stream has labels. Without a source, a labeller must start at once: set its burn_in=0.'
            )
        return by_stream

    def _passes(self, step: Step, adapters: list[Adapter]) -> dict[str, Pass]:
        """Applies the views among these adapters and those of inference, and sets the others at their taps.

        The target goes first, for adapters that restyle the source after it.
        """
        sites = {own: self._sites[name] for name, own in self.adapters.items() if own in adapters or own.at_inference}
        at_taps = {}
        for adapter in self._in_order(sites):
            if isinstance(adapter, ImageAdapter):
                step.batches = adapter.prepare(step.batches, step)
            else:
                at_taps[adapter] = sites[adapter]
        return {name: Pass(self.detector, at_taps, step, batch) for name, batch in reversed(step.batches.items())}

    def _detector_loss(self, labelled: Pass) -> Losses:
        with labelled.attached():
            terms, name = self.detector.loss(labelled.batch.images, labelled.batch.samples), labelled.batch.stream.name
        return terms if name == 'source' else {f'{name}.{term}': value for term, value in terms.items()}

    def _plain_step(self, step: Step, active: list[Adapter]) -> Step:
        """Passes the streams once more, without augmentation, if any adapter reads them so."""
        if readers := [adapter for adapter in active if adapter.view == 'plain']:
            for own in self._passes(step, readers).values():
                own.run_to_last_tap()
                own.run_box_head()
        return step

    def _idle_loss(self, step: Step, active: list[Adapter]) -> Losses:
        """DDP waits for a gradient of every parameter. Adapters get none in burn-in, nor some heads without boxes."""
        true = [sample for batch in step.batches.values() if batch.stream.labelled for sample in batch.samples]
        idle = [adapter for adapter in self.adapters.values() if adapter not in active]
        if not any(len(sample.gt_instances) for sample in true):
            idle = [self]
        zeros = [parameter.sum() * 0 for part in idle for parameter in part.parameters() if parameter.requires_grad]
        return {'loss_idle': torch.stack(zeros).sum()} if zeros else {}

    # Prediction

    def deploy(self) -> tuple['DomainAdaptiveDetector', str | None]:
        """Returns the model that predicts and is exported, and its name where there are two."""
        return next(filter(None, (adapter.deploy(self) for adapter in self.adapters.values())), (self, None))

    def predict(self, inputs: Tensor, data_samples: SampleList, rescale: bool = True) -> SampleList:
        model, role = self.deploy()
        samples = model.inference_pass(inputs, data_samples).predict(data_samples, rescale, self.caps_grow)
        if role:
            for sample in samples:
                sample.set_metainfo(dict(predicted_by=role))
        return samples

    def _forward(self, inputs: Tensor, data_samples: SampleList | None = None) -> Any:
        inference_pass = self.deploy()[0].inference_pass(inputs, data_samples)
        with inference_pass.attached():
            return network_outputs(inference_pass.detector, inference_pass.batch.images, data_samples)

    def extract_feat(self, inputs: Tensor) -> Any:
        inference_pass = self.deploy()[0].inference_pass(inputs, None)
        with inference_pass.attached():
            return inference_pass.detector.extract_feat(inference_pass.batch.images)

    def inference_pass(self, inputs: Tensor, samples: SampleList | None) -> Pass:
        """A pass with only the adapters that predictions depend on. Images of no stream are the target's."""
        metas = [sample.metainfo for sample in samples] if samples else [dict(img_shape=inputs.shape[2:])] * len(inputs)
        return self.pass_of(Batch(inputs, [DetDataSample(metainfo={'stream': TARGET, **meta}) for meta in metas]))

    def pass_of(self, batch: Batch) -> Pass:
        return self._passes(Step({batch.stream.name: batch}), [])[batch.stream.name]

    @staticmethod
    def _in_order(adapters: Iterable[Adapter]) -> list[Any]:
        return sorted(adapters, key=lambda adapter: adapter.order)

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
        for path, part in self.adapters.named_modules(prefix=f'{prefix}adapters'):
            if isinstance(part, DomainAdaptiveDetector):  # a copy that the checkpoint lacks starts as the model itself
                for key in part.state_dict():
                    if prefix + key in state_dict:
                        state_dict.setdefault(f'{path}.{key}', state_dict[prefix + key])
        super()._load_from_state_dict(state_dict, prefix, *args)


def _add(losses: Losses, terms: Losses) -> None:
    """A labeller's losses on several streams are summed."""
    losses.update({name: losses[name] + value if name in losses else value for name, value in terms.items()})
