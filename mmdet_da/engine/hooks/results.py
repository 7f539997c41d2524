"""``results.json``: the score, and everything needed to tell whether two scores can be compared."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner

FORMAT_VERSION = 1


@HOOKS.register_module()
class ResultsHook(Hook):
    """Writes ``results.json`` into the work folder after training, and beside the log after a test."""

    priority = 'LOW'  # ahead of the checkpoint hook, which then stores the time so far

    def __init__(self) -> None:
        self.metrics: dict[str, float] = {}

    def before_train(self, runner: Runner) -> None:
        self.clock = time.perf_counter()

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        started, self.clock = self.clock, time.perf_counter()
        runner.message_hub.update_info('train_seconds', self._seconds(runner) + self.clock - started)

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        self.metrics, self.clock = dict(metrics or {}), time.perf_counter()

    @master_only
    def after_train(self, runner: Runner) -> None:
        data = runner.train_dataloader.dataset
        splits = dict(source=data.source, target=data.target if runner.train_loop.sampler.ratio[1] else None)
        splits['test'] = runner.val_loop and runner.val_dataloader.dataset
        results = self._results(runner, splits, runner.message_hub.get_info('last_ckpt'), 'the last step')
        results['train_seconds'] = round(self._seconds(runner), 1)
        results['protocol'].update(
            steps=runner.max_iters,
            batch_size=runner.train_dataloader.batch_size * runner.world_size,
            precision=getattr(runner.optim_wrapper, 'precision', None),
        )
        _write(results, runner.work_dir)

    @master_only
    def after_test_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        self.metrics = dict(metrics or {})
        splits = dict(test=runner.test_dataloader.dataset)
        _write(self._results(runner, splits, runner.cfg.get('load_from'), 'given by the user'), runner.log_dir)

    def _results(self, runner: Runner, splits: dict[str, Any], checkpoint: str | None, choice: str) -> dict[str, Any]:
        rule = next((key.removesuffix('/ap50') for key in self.metrics if key.endswith('/ap50')), None)
        classes = splits['test'].metainfo['classes'] if rule else ()
        described = {name: _describe(data) for name, data in splits.items()}
        data_config = runner.cfg.get('test_dataloader') or runner.cfg.get('train_dataloader')
        return dict(
            format_version=FORMAT_VERSION,
            method=runner.cfg.get('method'),
            ap50=self.metrics.get(f'{rule}/ap50'),
            per_class={name: self.metrics.get(f'{rule}/ap50/{name}') for name in classes},
            checkpoint=checkpoint,
            train_seconds=None,
            protocol=dict(
                ap_rule=rule,
                splits=described,
                fog_level=(described['test'] or described.get('target') or {}).get('fog_level'),
                weights=runner.cfg.get('load_from') if choice == 'the last step' and not runner.cfg.get('resume') else None,
                backbone_weights=next(_find(runner.cfg.model, 'weights', 'checkpoint'), None),
                image_scale=next(_find(data_config, 'scale'), None),
                seed=runner.seed,
                checkpoint_choice=choice,
            ),
        )

    @staticmethod
    def _seconds(runner: Runner) -> float:
        return runner.message_hub.get_info('train_seconds', 0.0)


def _describe(data: Any) -> dict[str, Any] | None:
    if data is None:
        return None
    return data.describe() if hasattr(data, 'describe') else dict(path=getattr(data, 'ann_file', None), images=len(data))


def _find(config: Any, *keys: str) -> Iterator[Any]:
    """The values under these keys, anywhere in a config."""
    if isinstance(config, dict):
        yield from (config[key] for key in keys if key in config)
        config = list(config.values())
    if isinstance(config, list | tuple):
        for item in config:
            yield from _find(item, *keys)


def _write(results: dict[str, Any], folder: str) -> None:
    Path(folder, 'results.json').write_text(json.dumps(results, indent=2) + '\n', encoding='utf-8')
