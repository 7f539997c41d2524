"""The one training loop of every method."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import torch
from mmdet.registry import LOOPS
from mmengine.dataset import pseudo_collate
from mmengine.dist import all_gather_object, barrier, broadcast_object_list
from mmengine.hooks import CheckpointHook
from mmengine.runner import BaseLoop, IterBasedTrainLoop, Runner

from ..config_tree import first
from ..datasets import DualDomainSampler
from ..errors import InputError, unknown
from ..models import Batch, Batches, DomainAdaptiveDetector, DomainDiscriminator, Losses
from ..seeding import derive_seed, seeded
from ..upstream.loader_workers import batches_of
from .health import examine
from .hooks import PlainCheckpointHook
from .schedule import Ramp, Schedule
from .signals import Interrupted, Signals
from .wrapped import unwrapped

RampConfig = str | Mapping[str, Any]


@LOOPS.register_module()
class AdversarialTrainLoop(IterBasedTrainLoop):
    """Each step: schedule, forward, hooks add losses, backward.

    Hooks add losses in ``before_backward(runner, step, losses)``. A step's images and random numbers depend on the seed
    and the step's number alone, so a resumed run repeats nothing and validation does not disturb training.

    A step is one of the optimiser. With ``accumulative_counts`` it takes that many batches, so the length, the
    schedules and the teacher are those of the larger batch. Ctrl-C and SIGTERM end the run after its step, with a
    checkpoint.

    Args:
        burn_in: Steps on the source alone before adaptation starts; below 1, a share of ``max_iters``. By
            default the longest that an adapter asks for.
        reversal: The ramp of the reversal strength: ``constant``, ``linear``, ``dann``, or a dict of ``Ramp``'s fields.
        loss_weights: A ramp for an adapter's loss weight, by the adapter's name.
    """

    def __init__(
        self,
        runner: Runner,
        dataloader: Any,
        max_iters: int,
        val_begin: int = 1,
        val_interval: int = 10_000,
        burn_in: float | None = None,
        reversal: RampConfig = 'constant',
        loss_weights: Mapping[str, RampConfig] | None = None,
    ) -> None:
        # The parent's constructor would start loading batches before a resumed run knows its step.
        BaseLoop.__init__(self, runner, dataloader)
        self._max_iters, self._max_epochs, self._iter, self._epoch = int(max_iters), 1, 0, 0
        self.val_begin, self.val_interval, self.stop_training = val_begin, val_interval, False
        self.sampler, model = self.dataloader.sampler, unwrapped(runner)
        if not isinstance(self.sampler, DualDomainSampler) or not isinstance(model, DomainAdaptiveDetector):
            raise InputError(
                'AdversarialTrainLoop needs a DomainAdaptiveDetector, and a DualDomainSampler with no batch_sampler.'
            )
        if burn_in is None:
            burn_in = max((adapter.burn_in for adapter in model.adapters.values()), default=0)
        self.schedule = Schedule(
            steps=self._max_iters,
            burn_in=int(burn_in * max_iters if burn_in < 1 else burn_in),
            reversal=_ramp(reversal),
            weights={name: _ramp(ramp) for name, ramp in (loss_weights or {}).items()},
        )
        self.sampler.check_batch_size(self.dataloader.batch_size)
        runner.visualizer.dataset_meta = metainfo = self.dataloader.dataset.metainfo
        classes, predicted = list(metainfo['classes']), first(runner.cfg.get('model'), 'num_classes')
        if predicted not in (None, len(classes)):
            raise InputError(f"The model's num_classes is {predicted}, but the source has {len(classes)}: {classes}.")
        self.classes, self.signals, self.stop_signal = classes, Signals(), 0
        runner.register_hook(PlainCheckpointHook())

    def run(self) -> torch.nn.Module:
        runner = self.runner
        runner.call_hook('before_train')
        model = unwrapped(runner)
        for name in self.schedule.weights.keys() - model.adapters.keys():
            raise unknown('adapter in train_cfg.loss_weights', name, model.adapters)

        # A resumed run's seed is the checkpoint's. Ranks must share it for their shards to be disjoint.
        shared = [runner.seed]
        broadcast_object_list(shared)
        self.passes = passes = runner.optim_wrapper._accumulative_counts
        runner.optim_wrapper.initialize_count_status(runner.model, self._iter * passes, self._max_iters * passes)
        self.sampler.seek(self._iter * passes * self.dataloader.batch_size, seed=shared[0])
        if self._iter == 0:
            model.start(self._pairs)
            self._follow(0)

        runner.call_hook('before_train_epoch')
        with batches_of(self.dataloader) as batches:
            while self._iter < self._max_iters and not self.stop_training:
                self._train_until(
                    min((self._iter // self.val_interval + 1) * self.val_interval, self._max_iters), batches
                )
                if self.val_begin <= self._iter < self._max_iters and not self.stop_training:
                    self._validate()
        self._validate()  # also for a run that was resumed at its last step
        runner.call_hook('after_train_epoch')
        runner.call_hook('after_train')
        return runner.model

    def _train_until(self, end: int, batches: Iterator[Any]) -> None:
        self.runner.model.train()
        with self.signals.deferred():
            while self._iter < end and not (self.stop_training or self.stop_signal):
                drawn = list(islice(batches, self.passes))
                with seeded(derive_seed(self.runner.seed, self.runner.rank, self._iter)):
                    self.run_iter({key: [item for batch in drawn for item in batch[key]] for key in drawn[0]})
            # A signal may also have come since the last step's look. None is put off during validation, so save first.
            received = max(all_gather_object(self.signals.received))
            if received or (self.runner.val_loop is not None and self._iter < self._max_iters):
                self._save()
        if received:
            raise Interrupted(received, self._iter)

    def _save(self) -> None:
        for hook in self.runner.hooks:
            if isinstance(hook, CheckpointHook) and (hook.by_epoch or hook.interval < 1 or self._iter % hook.interval):
                hook._save_checkpoint_with_step(self.runner, self._iter, dict(epoch=0, iter=self._iter))
        barrier()  # a launcher kills the other ranks when the first one ends

    def _pairs(self) -> Iterator[Batches]:
        """The same images on every rank."""
        data, preprocess = self.dataloader.dataset, unwrapped(self.runner).data_preprocessor
        for draws in self.sampler.survey():
            ready = preprocess(pseudo_collate([data[draw] for draw in draws]), training=True)
            yield {domain: Batch(images, ready['data_samples'][domain]) for domain, images in ready['inputs'].items()}

    def _follow(self, done: int) -> None:
        model = unwrapped(self.runner)
        if model.average:
            model.average.follow(model, done, self.schedule.steps, self.schedule.burn_in)

    def _validate(self) -> None:
        if self.runner.val_loop is not None:
            self.runner.val_loop.run()

    def run_iter(self, data_batch: Any) -> None:
        runner, model, optimiser = self.runner, unwrapped(self.runner), self.runner.optim_wrapper
        runner.call_hook('before_train_iter', batch_idx=self._iter, data_batch=data_batch)
        model.strength, size = self.schedule(self._iter), self.dataloader.batch_size
        passes = [
            self._forward_and_backward({key: items[start : start + size] for key, items in data_batch.items()})
            for start in range(0, size * self.passes, size)
        ]
        # A float16 scaler overflows now and then by design, and skips that step itself.
        scaled = getattr(optimiser, 'loss_scaler', None) is not None
        gradients = [] if scaled else [weight.grad for weight in model.parameters() if weight.grad is not None]
        logged, self.stop_signal = examine(passes, gradients, self.signals.received, self._iter + 1)
        optimiser.step()
        optimiser.zero_grad()
        self._follow(self._iter + 1)

        logged.pop('loss_idle', None)
        if any(isinstance(adapter, DomainDiscriminator) for adapter in model.adapters.values()):
            logged['reversal'] = model.strength.reversal
        outputs = {self._with_class_name(term): value for term, value in logged.items()}
        runner.call_hook('after_train_iter', batch_idx=self._iter, data_batch=data_batch, outputs=outputs)
        self._iter += 1

    def _forward_and_backward(self, batch: dict[str, Any]) -> Losses:
        runner, model = self.runner, unwrapped(self.runner)
        with runner.optim_wrapper.optim_context(runner.model):
            losses = runner.model(**model.data_preprocessor(batch, training=True), mode='loss')
        runner.call_hook('before_backward', step=model.last_step, losses=losses)
        model.last_step = None
        total, terms = model.parse_losses(losses)
        runner.optim_wrapper.backward(runner.optim_wrapper.scale_loss(total))
        return terms

    def _with_class_name(self, term: str) -> str:
        figure, _, label = term.partition('/')
        return f'{figure}/{self.classes[int(label)]}' if label.isdecimal() else term


def _ramp(config: RampConfig) -> Ramp:
    return Ramp(config) if isinstance(config, str) else Ramp(**config)
