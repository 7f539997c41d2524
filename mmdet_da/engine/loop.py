"""The one training loop of every method."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import torch
from mmdet.registry import LOOPS
from mmengine.dataset import pseudo_collate
from mmengine.dist import all_gather_object, barrier, broadcast_object_list
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner

from ..config_tree import first
from ..datasets import DualDomainSampler
from ..errors import InputError
from ..models import Batch, Batches, DomainAdaptiveDetector, Losses, Progress
from ..seeding import derive_seed, seeded
from ..upstream.epochs import announce_epoch
from ..upstream.loader_workers import batches_of
from ..upstream.private import StepLoop, batches_per_step, save_step
from . import gradient_shares
from .acceleration import keeping_freed_memory
from .health import check_finite, count_overflow
from .hooks import PlainCheckpointHook
from .schedule import Ramp, Schedule, burn_ins
from .signals import Interrupted, Signals
from .wrapped import unwrapped

RampConfig = str | Mapping[str, Any]


@LOOPS.register_module()
class AdversarialTrainLoop(StepLoop):
    """Each step: schedule, forward, hooks add losses, backward, adapters update.

    Hooks add losses in ``before_backward(runner, step, losses)``. A step's images and random numbers depend on the seed
    and the step's number alone, so a resumed run repeats nothing and validation does not disturb training.

    A step is one of the optimiser. With ``accumulative_counts`` it takes that many batches, so the length, the
    schedules and the teacher are those of the larger batch. Ctrl-C and SIGTERM end the run after its step, with a
    checkpoint.

    Args:
        burn_in: Steps on the labelled streams alone, in place of each adapter's own; below 1, a share of ``max_iters``.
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
        super().__init__(runner, dataloader, max_iters)
        if min(self.max_iters, val_interval) < 1:
            raise InputError(f'max_iters and val_interval must be 1 or more, not {max_iters} and {val_interval}.')
        self.val_begin, self.val_interval, self.burn_in = val_begin, val_interval, burn_in
        self.ramps = _ramp(reversal), {name: _ramp(ramp) for name, ramp in (loss_weights or {}).items()}
        self.sampler, self.model = self.dataloader.sampler, unwrapped(runner.model)
        if not isinstance(self.sampler, DualDomainSampler) or not isinstance(self.model, DomainAdaptiveDetector):
            raise InputError(
                'AdversarialTrainLoop needs a DomainAdaptiveDetector, and a DualDomainSampler with no batch_sampler.'
            )
        self.sampler.check_batch_size(self.dataloader.batch_size)
        runner.visualizer.dataset_meta = metainfo = self.dataloader.dataset.metainfo
        classes, predicted = list(metainfo['classes']), first(first(runner.cfg.get('model'), 'detector'), 'num_classes')
        if predicted not in (None, len(classes)):
            raise InputError(f"The model's num_classes is {predicted}, but the data has {len(classes)}: {classes}.")
        self.classes, self.signals, self.stop_signal = classes, Signals(), 0
        runner.register_hook(PlainCheckpointHook())

    def run(self) -> torch.nn.Module:
        runner, steps = self.runner, self.max_iters
        runner.call_hook('before_train')  # a hook may attach adapters of its own
        self.schedule = Schedule(steps, burn_ins(self.model.adapters, steps, self.burn_in), *self.ramps)

        # A resumed run's seed is the checkpoint's. Ranks must share it for their shards to be disjoint.
        shared = [runner.seed]
        broadcast_object_list(shared)
        self.passes = passes = batches_per_step(runner.optim_wrapper)
        runner.optim_wrapper.initialize_count_status(runner.model, self.iter * passes, steps * passes)
        self.sampler.seek(self.iter * passes * self.dataloader.batch_size, seed=shared[0])
        if self.iter == 0:
            self.model.start(self._survey)
            self._update_adapters(0)

        runner.call_hook('before_train_epoch')
        with keeping_freed_memory(), batches_of(self.dataloader) as batches:
            while self.iter < steps and not self.stop_training:
                self._train_until(min((self.iter // self.val_interval + 1) * self.val_interval, steps), batches)
                if self.val_begin <= self.iter < steps and not self.stop_training:
                    self._validate()
            self._validate()  # also for a run that was resumed at its last step
        runner.call_hook('after_train_epoch')
        runner.call_hook('after_train')
        return runner.model

    def run_iter(self, data_batch: Any) -> None:
        runner, model, optimiser, done = self.runner, self.model, self.runner.optim_wrapper, self.iter + 1
        announce_epoch(runner)
        runner.call_hook('before_train_iter', batch_idx=self.iter, data_batch=data_batch)
        model.phases, size = self.schedule(self.iter), self.dataloader.batch_size
        passes = [
            self._forward_and_backward({key: items[start : start + size] for key, items in data_batch.items()})
            for start in range(0, size * self.passes, size)
        ]
        gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
        figures, overflowed, self.stop_signal = check_finite(passes, gradients, self.signals.received, done)
        count_overflow(runner.message_hub, overflowed, self._scaler is not None, done, self.max_iters)
        optimiser.step()
        optimiser.zero_grad()
        self._update_adapters(done)

        figures.pop('loss_idle', None)
        if reversals := [own.reversal for name, own in model.phases.items() if f'{name}.acc_target' in figures]:
            figures['reversal'] = max(reversals)
        outputs = {self._with_class_name(term): value for term, value in figures.items()}
        runner.call_hook('after_train_iter', batch_idx=self.iter, data_batch=data_batch, outputs=outputs)
        self.advance()

    def _forward_and_backward(self, batch: dict[str, Any]) -> Losses:
        runner, model = self.runner, self.model
        with runner.optim_wrapper.optim_context(runner.model):
            losses = runner.model(**model.data_preprocessor(batch, training=True), mode='loss')
        runner.call_hook('before_backward', step=model.last_step, losses=losses)
        model.last_step = None
        total, terms = model.parse_losses(losses)
        if gradient_shares.is_due(self.iter, self.max_iters):
            scale = self._scaler.get_scale() if self._scaler else 1.0
            terms.update(gradient_shares.gradient_shares(model, terms, scale))
        runner.optim_wrapper.backward(runner.optim_wrapper.scale_loss(total))
        return terms

    def _update_adapters(self, done: int) -> None:
        for name, adapter in self.model.adapters.items():
            adapter.update(self.model, Progress(done, self.max_iters, self.schedule.burn_ins[name]))

    def _train_until(self, end: int, batches: Iterator[Any]) -> None:
        self.runner.model.train()
        device = next(self.model.parameters()).device
        with self.signals.deferred():
            while self.iter < end and not (self.stop_training or self.stop_signal):
                drawn = list(islice(batches, self.passes))
                with seeded(derive_seed(self.runner.seed, self.runner.rank, self.iter), device):
                    self.run_iter({key: [item for batch in drawn for item in batch[key]] for key in drawn[0]})
            # A signal may also have come since the last step's look. None is put off during validation, so save first.
            received = max(all_gather_object(self.signals.received))
            if received or (self.runner.val_loop is not None and self.iter < self.max_iters):
                self._save()
        if received:
            raise Interrupted(received, f'at step {self.iter}. Continue with --resume.')

    def _save(self) -> None:
        for hook in self.runner.hooks:
            if isinstance(hook, CheckpointHook) and (hook.by_epoch or hook.interval < 1 or self.iter % hook.interval):
                save_step(hook, self.runner, self.iter)
        barrier()  # a launcher kills the other ranks when the first one ends

    def _survey(self) -> Iterator[Batches]:
        """Yields one image per stream for the start-up statistics, in the same order on every rank."""
        for draws in self.sampler.survey():
            images = pseudo_collate([self.dataloader.dataset[draw] for draw in draws])
            ready = self.model.data_preprocessor(images, training=True)
            yield {name: Batch(inputs, ready['data_samples'][name]) for name, inputs in ready['inputs'].items()}

    def _validate(self) -> None:
        if self.runner.val_loop is not None:
            self.runner.val_loop.run()

    @property
    def _scaler(self) -> Any:
        return getattr(self.runner.optim_wrapper, 'loss_scaler', None)

    def _with_class_name(self, term: str) -> str:
        figure, _, label = term.partition('/')
        return f'{figure}/{self.classes[int(label)]}' if label.isdecimal() else term


def _ramp(config: RampConfig) -> Ramp:
    return Ramp(config) if isinstance(config, str) else Ramp(**config)
