"""The private names of mmdet, mmengine and torch that have no public equal."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.dense_heads import RPNHead
from mmengine.config import Config
from mmengine.hooks import CheckpointHook
from mmengine.registry import Registry
from mmengine.runner import BaseLoop, IterBasedTrainLoop, Runner
from mmengine.structures import InstanceData
from torch import Tensor


def network_outputs(detector: Any, images: Tensor, samples: Any) -> Any:
    """A detector's raw outputs, without the hooks that calling it would run."""
    return detector._forward(images, samples)


def box_logits(roi_head: Any, levels: Sequence[Tensor], rois: Tensor) -> Tensor:
    return roi_head._bbox_forward(levels, rois)['cls_score']


def swaps_channels(preprocessor: Any) -> bool:
    return preprocessor._channel_conversion


def batches_per_step(optim_wrapper: Any) -> int:
    return optim_wrapper._accumulative_counts


def clip_gradients(optim_wrapper: Any) -> None:
    if optim_wrapper.clip_grad_kwargs:
        optim_wrapper._clip_grad()


def tree_of(cfg: Config) -> dict[str, Any]:
    """The config's own nested dicts, to change in place."""
    return cfg._cfg_dict


def locations_of(registry: Registry) -> list[str]:
    return registry._locations


def cpu_has_bfloat16() -> bool:
    """torch's public tests also say yes where it is emulated, and slower than float32."""
    return getattr(torch.cpu, '_is_avx512_bf16_supported', lambda: False)()


class StepLoop(IterBasedTrainLoop):
    """mmengine's loop without its constructor, which starts loading batches before a resumed run knows its step."""

    def __init__(self, runner: Runner, dataloader: Any, max_iters: int) -> None:
        BaseLoop.__init__(self, runner, dataloader)
        self._max_iters, self._max_epochs, self._iter, self._epoch = int(max_iters), 1, 0, 0
        self.stop_training = False

    def advance(self) -> None:
        self._iter += 1


def save_step(hook: CheckpointHook, runner: Runner, step: int) -> None:
    hook._save_checkpoint_with_step(runner, step, dict(epoch=0, iter=step))


class SavingHook(CheckpointHook):
    """mmengine's hook, with the writing of a checkpoint left to ``save``."""

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict[str, Any]) -> None:
        self.save(runner, step, meta)

    def save(self, runner: Runner, step: int, meta: dict[str, Any]) -> None:
        raise NotImplementedError


class SelectingRPNHead(RPNHead):
    """mmdet's head, with the NMS of an image's candidates left to ``select``."""

    def _bbox_post_process(self, results: InstanceData, cfg: Any, **options: Any) -> InstanceData:
        return self.select(results, cfg, **options)

    def select(self, results: InstanceData, cfg: Any, **options: Any) -> InstanceData:
        return super()._bbox_post_process(results, cfg, **options)
