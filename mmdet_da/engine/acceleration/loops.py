"""Validation and testing on the tuned path."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import LOOPS
from mmengine.runner import Runner, TestLoop, ValLoop
from mmengine.structures import InstanceData
from PIL import Image

from ...datasets import DomainDataset
from ...datasets.decoding import decode
from ...datasets.pipelines import load_one
from ...datasets.tiles import Tiling
from ...structures import Detections
from ...upstream.coco_metric import match_categories
from ..tiled_prediction import detect_in_tiles
from ..wrapped import unwrapped
from .batching import Loaded, batch_is_full, run_batched
from .memory import keeping_freed_memory
from .model import accelerate, computing_in


class _Accelerated:
    """It follows the config's ``optim_wrapper.tuned`` and ``optim_wrapper.precision``, as training does.

    ``dataloader`` may be a list of them. The scores of the second and later sets are then named ``set2/…`` and so on,
    and a list of as many evaluators gives each set its own.
    """

    mode: str
    runner: Runner
    dataloader: Any
    evaluator: Any

    def __init__(self, runner: Runner, dataloader: Any, evaluator: Any) -> None:
        loaders = dataloader if isinstance(dataloader, list) else [dataloader]
        one_each = isinstance(evaluator, list) and 1 < len(evaluator) == len(loaders)
        self.sets = []
        for index, loader in enumerate(loaders):
            super().__init__(runner, loader, evaluator[index] if one_each else evaluator)  # type: ignore[call-arg]
            self.sets.append((self.dataloader, self.evaluator))
            if isinstance(dataset := self.dataloader.dataset, DomainDataset):
                for metric in self.evaluator.metrics:
                    match_categories(metric, dataset.images.classes, dataset.images.category_ids)
        self.dataloader, self.evaluator = self.sets[0]

    def run(self) -> dict[str, Any]:
        runner, model, metrics = self.runner, self.runner.model, {}
        settings = runner.cfg.get('optim_wrapper') or {}
        self.tuned = settings.get('tuned', True)
        precision = accelerate(unwrapped(model), settings.get('precision')) if self.tuned else 'float32'
        runner.call_hook(f'before_{self.mode}')
        runner.call_hook(f'before_{self.mode}_epoch')
        model.eval()
        # Around the whole loop, so that each weight is converted once.
        with keeping_freed_memory(), computing_in(precision, model):
            for number, (self.dataloader, self.evaluator) in enumerate(self.sets, start=1):  # noqa: B020
                self.waiting: list[Loaded] = []
                self.tiling = Tiling.of(runner.cfg) if isinstance(self.dataloader.dataset, DomainDataset) else None
                for index, batch in enumerate(self.dataloader):
                    self.run_iter(index, batch)
                scores = self.evaluator.evaluate(len(self.dataloader.dataset))
                metrics.update({key if number == 1 else f'set{number}/{key}': own for key, own in scores.items()})
        self.dataloader, self.evaluator = self.sets[0]
        runner.call_hook(f'after_{self.mode}_epoch', metrics=metrics)
        runner.call_hook(f'after_{self.mode}')
        return metrics

    @torch.no_grad()
    def run_iter(self, idx: int, data_batch: Any) -> None:
        """Small images wait for the next few. mmengine's own method would also switch autocast off."""
        self.runner.call_hook(f'before_{self.mode}_iter', batch_idx=idx, data_batch=data_batch)
        self.waiting.append(data_batch)
        if self.tuned and idx + 1 < len(self.dataloader) and not batch_is_full(self.waiting):
            return
        batches, self.waiting, model = self.waiting, [], self.runner.model
        results = run_batched(getattr(model, f'{self.mode}_step'), batches, unwrapped(model))
        for index, (batch, outputs) in enumerate(zip(batches, results, strict=True), idx + 1 - len(batches)):
            for sample in outputs:
                if self.tiling and self.tiling.concerns(sample.ori_shape):
                    self._predict_in_tiles(sample, self.tiling)
            self.evaluator.process(data_samples=outputs, data_batch=batch)
            self.runner.call_hook(f'after_{self.mode}_iter', batch_idx=index, data_batch=batch, outputs=outputs)

    def _predict_in_tiles(self, sample: Any, tiling: Tiling) -> None:
        model, pipeline = unwrapped(self.runner.model), self.dataloader.dataset.pipeline_for_pictures

        def detect(pictures: Iterable[Image.Image]) -> Iterator[Detections]:
            for picture in pictures:
                yield Detections.of(model.test_step(load_one(pipeline, picture))[0].pred_instances)

        found = detect_in_tiles(decode(Path(sample.img_path)), tiling, detect)
        boxes, scores, labels = map(torch.from_numpy, (found.boxes, found.scores, found.labels))
        sample.pred_instances = InstanceData(bboxes=boxes, scores=scores, labels=labels)


@LOOPS.register_module()
class TunedValLoop(_Accelerated, ValLoop):
    mode = 'val'


@LOOPS.register_module()
class TunedTestLoop(_Accelerated, TestLoop):
    mode = 'test'
