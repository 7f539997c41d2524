"""``results.json``: the score, and everything needed to tell whether two scores can be compared."""

import json
import re
import time
from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS
from mmengine.config import Config
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...config_tree import first, plain
from ...datasets import DomainDataset
from ...datasets.overlap import shared_images
from ...errors import warn
from ...files import write_text
from ...formats import RESULTS
from ...methods import adapters_without_target
from ...models import DomainAdaptiveDetector
from ...upstream.private import batches_per_step


@HOOKS.register_module()
class ResultsHook(Hook):
    """Writes ``results.json`` into the work folder after training, and beside the log after a test."""

    priority = 'LOW'  # ahead of the checkpoint hook, which then stores the time so far

    def __init__(self) -> None:
        self.metrics: dict[str, float] = {}

    def before_train(self, runner: Runner) -> None:
        self.clock = time.perf_counter()
        if runner.iter == 0:
            weights = runner.cfg.get('load_from') or first(runner.cfg.model.detector, 'weights', 'checkpoint')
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
        loader, hub = runner.train_dataloader, runner.message_hub
        test = runner.val_loop and runner.val_dataloader.dataset
        survey = runner.cfg.get('survey')
        reasons = survey['reasons'] if isinstance(survey, dict) else None
        used = {name: loader.dataset.datasets[name] for name in (*loader.sampler.shares, *['target'] * bool(reasons))}
        splits = {'source': None, 'target': None, **used, 'test': test}
        results = self._results(runner, splits, loader.dataset, hub.get_info('last_ckpt'))
        results['train_seconds'] = round(hub.get_info('train_seconds'), 1)
        results.update({key: hub.get_info(key, 0) for key in ('collapsed_steps', 'skipped_steps')})
        batch_size = loader.batch_size * runner.world_size * batches_per_step(runner.optim_wrapper)
        results['protocol'].update(
            checkpoint_choice='the last step',
            weights=hub.get_info('first_weights'),
            steps=runner.max_iters,
            batch_size=batch_size,
            precision=getattr(runner.optim_wrapper, 'precision', None),
            test_images_trained_on={
                name: len(shared_images(stream.whole_images, test.images))
                for name, stream in used.items()
                if isinstance(stream, DomainDataset) and isinstance(test, DomainDataset)
            },
            source_images_per_step=batch_size * loader.sampler.shares.get('source', 0) // loader.sampler.round,
            **_recipe(runner.cfg),
            **({'chosen_from_the_target': list(reasons)} if reasons else {}),
        )
        _write(results, runner.work_dir)

    @master_only
    def after_test_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        self.metrics = dict(metrics or {})
        test = runner.test_dataloader.dataset
        results = self._results(runner, dict(test=test), test, runner.cfg.get('load_from'))
        results['protocol'].update(
            checkpoint_choice='given by the user', seed=runner.message_hub.get_info('seed_of_weights')
        )
        _write(results, runner.log_dir)

    def _results(self, runner: Runner, splits: dict[str, Any], data: Any, checkpoint: str | None) -> dict[str, Any]:
        prefix = next((key.removesuffix('/ap50') for key in self.metrics if key.endswith('/ap50')), None)
        classes = list(data.metainfo['classes'])
        others = {
            key.partition('/')[0]: own for key, own in self.metrics.items() if re.fullmatch(r'set\d+/.*/ap50', key)
        }
        described = {name: _describe(data) for name, data in splits.items()}
        detector = first(runner.cfg.model, 'detector') or runner.cfg.model
        backbone = first(detector, 'backbone') or first(runner.cfg.model, 'backbone') or {}
        deployed = (part.deploy() for part in runner.model.modules() if isinstance(part, DomainAdaptiveDetector))
        return dict(
            format_version=RESULTS,
            method=runner.cfg.get('method'),
            ap50=self.metrics.get(f'{prefix}/ap50'),
            per_class={name: self.metrics.get(f'{prefix}/ap50/{name}') for name in classes if prefix},
            **({'other_sets': others} if others else {}),
            checkpoint=checkpoint,
            train_seconds=None,
            protocol=dict(
                ap_rule=prefix and prefix.rpartition('/')[2],
                model=next(deployed, (None, None))[1] or 'detector',
                splits=described,
                classes=classes,
                fog_level=(described['test'] or described.get('target') or {}).get('fog_level'),
                detector=f'{detector["type"]} on {backbone.get("type")}{backbone.get("depth", "")}',
                image_scale=first(runner.cfg.get('test_dataloader') or runner.cfg.get('train_dataloader'), 'scale'),
                seed=runner.seed,
            ),
        )


def _recipe(cfg: Config) -> dict[str, Any]:
    """What a run must share with its baseline, beside the data and the length, for its gain to be the target's."""
    detector, views = cfg.model.detector, (cfg.train_dataloader.dataset.get('views') or {}).get('source')
    optimiser, parts = cfg.optim_wrapper.optimizer, adapters_without_target(cfg.model.get('adapters') or {}).values()
    return plain(
        dict(
            optimiser=f'{optimiser.type} at {optimiser.get("lr")}',
            views_and_average=sorted((dict(sorted(own.items())) for own in parts), key=repr),
            **({'fixed_views': f'{views.count} of {views.side} px'} if views else {}),
            test_settings=detector.get('test_cfg'),
        )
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
