"""The one training loop of every method."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from mmdet.registry import LOOPS
from mmengine.dist import broadcast_object_list
from mmengine.runner import BaseLoop, IterBasedTrainLoop, Runner

from ..config_tree import first
from ..datasets import DualDomainSampler
from ..errors import InputError, unknown
from ..models import DomainAdaptiveDetector
from ..seeding import derive_seed, seeded
from .hooks import PlainCheckpointHook
from .schedule import Ramp, Schedule
from .wrapped import unwrapped

RampConfig = str | Mapping[str, Any]


class Diverged(FloatingPointError):
    """A loss is no longer finite."""


@LOOPS.register_module()
class AdversarialTrainLoop(IterBasedTrainLoop):
    """Each step: schedule, forward, hooks add losses, backward.

    Hooks add losses in ``before_backward(runner, step, losses)``. A step's images and random numbers depend on the seed
    and the step's number alone, so a resumed run repeats nothing and validation does not disturb training.

    Args:
        burn_in: Steps on the source alone before adaptation starts; below 1, a share of ``max_iters``.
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
        burn_in: float = 0,
        reversal: RampConfig = 'constant',
        loss_weights: Mapping[str, RampConfig] | None = None,
    ) -> None:
        # The parent's constructor would start loading batches before a resumed run knows its step.
        BaseLoop.__init__(self, runner, dataloader)
        self._max_iters, self._max_epochs, self._iter, self._epoch = int(max_iters), 1, 0, 0
        self.val_begin, self.val_interval, self.stop_training = val_begin, val_interval, False
        self.schedule = Schedule(
            steps=self._max_iters,
            burn_in=int(burn_in * max_iters if burn_in < 1 else burn_in),
            reversal=_ramp(reversal),
            weights={name: _ramp(ramp) for name, ramp in (loss_weights or {}).items()},
        )
        self.sampler = self.dataloader.sampler
        if not isinstance(self.sampler, DualDomainSampler) or not isinstance(unwrapped(runner), DomainAdaptiveDetector):
            raise InputError(
                'AdversarialTrainLoop needs a DomainAdaptiveDetector, and a DualDomainSampler with no batch_sampler.'
            )
        self.sampler.check_batch_size(self.dataloader.batch_size)
        runner.visualizer.dataset_meta = metainfo = self.dataloader.dataset.metainfo
        classes, predicted = list(metainfo['classes']), first(runner.cfg.get('model'), 'num_classes')
        if predicted not in (None, len(classes)):
            raise InputError(f"The model's num_classes is {predicted}, but the source has {len(classes)}: {classes}.")
        runner.register_hook(PlainCheckpointHook())

    def run(self) -> torch.nn.Module:
        runner = self.runner
        runner.call_hook('before_train')
        adapters = unwrapped(runner).adapters
        for name in self.schedule.weights.keys() - adapters.keys():
            raise unknown('adapter in train_cfg.loss_weights', name, adapters)

        shared = [
            runner.seed
        ]  # a resumed run's is the checkpoint's; ranks must share it for their shards to be disjoint
        broadcast_object_list(shared)
        self.sampler.seek(self._iter * self.dataloader.batch_size, seed=shared[0])
        batches = iter(self.dataloader)

        runner.call_hook('before_train_epoch')
        while self._iter < self._max_iters and not self.stop_training:
            runner.model.train()
            batch = next(batches)
            with seeded(derive_seed(runner.seed, runner.rank, self._iter)):
                self.run_iter(batch)
            if self._iter % self.val_interval == 0 and self.val_begin <= self._iter < self._max_iters:
                self._validate()
        self._validate()  # also for a run that was resumed at its last step
        runner.call_hook('after_train_epoch')
        runner.call_hook('after_train')
        return runner.model

    def _validate(self) -> None:
        if self.runner.val_loop is not None:
            self.runner.val_loop.run()

    def run_iter(self, data_batch: Any) -> None:
        runner, model = self.runner, unwrapped(self.runner)
        runner.call_hook('before_train_iter', batch_idx=self._iter, data_batch=data_batch)
        model.strength = self.schedule(self._iter)
        with runner.optim_wrapper.optim_context(runner.model):
            losses = runner.model(**model.data_preprocessor(data_batch, training=True), mode='loss')
        runner.call_hook('before_backward', step=model.last_step, losses=losses)
        model.last_step = None
        total, terms = model.parse_losses(losses)

        # One transfer from the device for all terms.
        logged = dict(zip(terms, torch.stack([term.detach().float() for term in terms.values()]).tolist(), strict=True))
        if not math.isfinite(logged['loss']):
            names = [name for name, value in logged.items() if name != 'loss' and not math.isfinite(value)]
            raise Diverged(f'Training diverged at step {self._iter + 1}: not finite: {", ".join(names)}.')
        runner.optim_wrapper.update_params(total)

        logged.pop('loss_idle', None)
        if model.adapters:
            logged['reversal'] = model.strength.reversal
        runner.call_hook('after_train_iter', batch_idx=self._iter, data_batch=data_batch, outputs=logged)
        self._iter += 1


def _ramp(config: RampConfig) -> Ramp:
    return Ramp(config) if isinstance(config, str) else Ramp(**config)
