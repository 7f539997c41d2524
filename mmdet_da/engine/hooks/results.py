"""``results.json``: the score, and everything needed to tell whether two scores can be compared."""

import json
import time
from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...config_tree import first
from ...datasets import DomainDataset
from ...datasets.overlap import shared_images
from ...errors import warn
from ...files import write_text
from ...formats import RESULTS


@HOOKS.register_module()
class ResultsHook(Hook):
    """Writes ``results.json`` into the work folder after training, and beside the log after a test."""

    priority = 'LOW'  # ahead of the checkpoint hook, which then stores the time so far

    def __init__(self) -> None:
        self.metrics: dict[str, float] = {}

    def before_train(self, runner: Runner) -> None:
        self.clock = time.perf_counter()
        if runner.iter == 0:
            weights = runner.cfg.get('load_from') or first(runner.cfg.model, 'weights', 'checkpoint')
            runner.message_hub.update_info_dict(dict(first_weights=weights, train_seconds=0.0))

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        started, self.clock = self.clock, time.perf_counter()
        hub = runner.message_hub
        hub.update_info('train_seconds', hub.get_info('train_seconds', 0.0) + self.clock - started)
        if any(value for term, value in (outputs or {}).items() if term.endswith('.collapsed')):
            if not hub.get_info('collapsed_steps'):
                warn(f'The teacher has collapsed at step {runner.iter + 1}. Self-training pauses until it recovers.')
            hub.update_info('collapsed_steps', hub.get_info('collapsed_steps', 0) + 1)

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        self.metrics, self.clock = dict(metrics or {}), time.perf_counter()

    @master_only
    def after_train(self, runner: Runner) -> None:
        data, hub = runner.train_dataloader.dataset, runner.message_hub
        trained_on = dict(source=data.source, target=data.target if runner.train_dataloader.sampler.ratio[1] else None)
        test = runner.val_loop and runner.val_dataloader.dataset
        results = self._results(runner, dict(trained_on, test=test), hub.get_info('last_ckpt'))
        results['train_seconds'] = round(hub.get_info('train_seconds'), 1)
        results['collapsed_steps'] = hub.get_info('collapsed_steps', 0)
        results['protocol'].update(
            checkpoint_choice='the last step',
            weights=hub.get_info('first_weights'),
            steps=runner.max_iters,
            batch_size=runner.train_dataloader.batch_size
            * runner.world_size
            * runner.optim_wrapper._accumulative_counts,
            precision=getattr(runner.optim_wrapper, 'precision', None),
            test_images_trained_on={
                name: len(shared_images(domain.images, test.images))
                for name, domain in trained_on.items()
                if isinstance(domain, DomainDataset) and isinstance(test, DomainDataset)
            },
        )
        _write(results, runner.work_dir)

    @master_only
    def after_test_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        self.metrics = dict(metrics or {})
        results = self._results(runner, dict(test=runner.test_dataloader.dataset), runner.cfg.get('load_from'))
        results['protocol']['checkpoint_choice'] = 'given by the user'
        _write(results, runner.log_dir)

    def _results(self, runner: Runner, splits: dict[str, Any], checkpoint: str | None) -> dict[str, Any]:
        prefix = next((key.removesuffix('/ap50') for key in self.metrics if key.endswith('/ap50')), None)
        classes = list((splits.get('source') or splits['test']).metainfo['classes'])
        described = {name: _describe(data) for name, data in splits.items()}
        backbone = first(runner.cfg.model, 'backbone') or {}
        return dict(
            format_version=RESULTS,
            method=runner.cfg.get('method'),
            ap50=self.metrics.get(f'{prefix}/ap50'),
            per_class={name: self.metrics.get(f'{prefix}/ap50/{name}') for name in classes if prefix},
            checkpoint=checkpoint,
            train_seconds=None,
            protocol=dict(
                ap_rule=prefix and prefix.rpartition('/')[2],
                model=next((part.role for part in runner.model.modules() if hasattr(part, 'role')), None) or 'detector',
                splits=described,
                classes=classes,
                fog_level=(described['test'] or described.get('target') or {}).get('fog_level'),
                detector=f'{(first(runner.cfg.model, "detector") or runner.cfg.model)["type"]} on '
                f'{backbone.get("type")}{backbone.get("depth", "")}',
                image_scale=first(runner.cfg.get('test_dataloader') or runner.cfg.get('train_dataloader'), 'scale'),
                seed=runner.seed,
            ),
        )


def _describe(data: Any) -> dict[str, Any] | None:
    if data is None:
        return None
    return (
        data.describe()
        if isinstance(data, DomainDataset)
        else dict(path=getattr(data, 'ann_file', None), images=len(data))
    )


def _write(results: dict[str, Any], folder: str) -> None:
    write_text(Path(folder, 'results.json'), json.dumps(results, indent=2) + '\n')
