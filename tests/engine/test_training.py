import json
import re
import shutil
from pathlib import Path

import pytest
import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner
from support import METHODS, assert_identical, narrow_config, write_coco

from mmdet_da import InputError
from mmdet_da.apis.runs import Run, quietly
from mmdet_da.config_tree import nodes
from mmdet_da.datasets.pipelines import DecodeImage
from mmdet_da.engine.schedule import Ramp, Schedule
from mmdet_da.errors import Diverged
from mmdet_da.models.images.thresholds import ClassThresholds


def train(name, cfg, resume=False):
    run = Run(name)
    run.train(cfg, resume)
    return torch.load(run.checkpoint(), weights_only=True)['state_dict']


@pytest.mark.parametrize('method', METHODS)
def test_target_labels_never_reach_training(method, domains):
    """True labels and a test set scored at every step; scrambled labels; a bare folder."""
    shutil.copytree(domains['target'].parent, 'target')
    labels = json.loads(domains['target'].read_text())
    labels['images'].reverse()
    labels['annotations'] = [dict(box, bbox=[1, 1, 5, 5], category_id=1) for box in labels['annotations'][:3]]
    Path('target/labels.json').write_text(json.dumps(labels))

    true = train('true', narrow_config(method, 2, domains, **{'train_cfg.val_interval': 1}))
    for name, target in dict(scrambled='target/labels.json', absent='target/images').items():
        assert_identical(train(name, narrow_config(method, 2, dict(source=domains['source'], target=target))), true)


@pytest.mark.parametrize(('method', 'workers', 'stop'), [('ssa-da', 0, 1), ('htcn-dadain', 2, 3), ('auto', 0, 1)])
def test_resume_is_exact_and_decodes_no_skipped_image(method, workers, stop, domains, monkeypatch):
    options = {
        'default_hooks.checkpoint': dict(interval=1, max_keep_ckpts=9),
        'train_dataloader.num_workers': workers,
        'train_dataloader.dataset': dict(source=dict(cache_gib=0), target=dict(cache_gib=0)),
        'train_cfg': dict(burn_in=2, reversal='dann'),
    }
    cfg = narrow_config(method, 5, dict(domains, test=None), **options)
    unbroken = train('unbroken', cfg)
    shutil.copytree('unbroken', 'broken')
    Path('broken/last_checkpoint').write_text(str(Path(f'elsewhere/iter_{stop}.pth').absolute()))
    Path('broken/iter_5.pth').unlink()

    decoded, load = [], DecodeImage.transform
    monkeypatch.setattr(DecodeImage, 'transform', lambda self, item: decoded.append(1) or load(self, item))
    assert_identical(train('broken', cfg, resume=True), unbroken)
    assert workers or len(decoded) == (5 - stop) * 4
    assert [record['step'] for record in Run('broken').history()] == [1, 2, 3, 4, 5]


def test_resuming_at_step_50000_takes_only_the_steps_that_are_left(domains):
    cfg = narrow_config('ssa-da', 1, dict(domains, test=None))
    train('run', cfg)
    stored = torch.load('run/iter_1.pth', weights_only=True)
    stored['meta']['iter'] = 50_000
    torch.save(stored, 'late.pth')
    cfg.merge_from_dict({'train_cfg.max_iters': 50_002, 'resume': True, 'load_from': 'late.pth'})
    train('late', cfg)
    assert [record['step'] for record in Run('late').history()] == [50_001, 50_002]


def test_schedule_values():
    schedule = Schedule(110, 10, Ramp('dann'), dict(a=Ramp('linear', start=0.2, length=0.5), b=Ramp(end=3)))
    assert not schedule(9).adapting
    assert (schedule(10).adapting, schedule(10).reversal, schedule(10).weights) == (True, 0, dict(a=0.2, b=3))
    assert schedule(35).reversal == pytest.approx(0.848284)
    assert [schedule(step).weights['a'] for step in (35, 60, 109)] == pytest.approx([0.6, 1, 1])


def test_the_loop_follows_the_schedule_and_logs_accuracy_per_domain(domains):
    schedule = dict(burn_in=0.25, reversal='linear', loss_weights=dict(style3=dict(end=0)))
    train('run', narrow_config('ssa-da', 4, domains, train_cfg=schedule))
    burn_in, *adapting = Run('run').history()
    assert not any(key.startswith('style') for key in burn_in)
    assert [record['reversal'] for record in adapting] == pytest.approx([0, 1 / 3, 2 / 3])
    assert all(record['style3.loss'] == 0 < record['style4.loss'] for record in adapting)
    assert {'style4.acc_source', 'style4.acc_target', 'attention5.acc_target'} <= set(adapting[0])


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        ({'train_dataloader.batch_size': 3}, 'a multiple of 2'),
        ({'train_cfg.burn_in': 4}, 'no room to adapt'),
        ({'train_cfg.burnin': 1}, "config.py: AdversarialTrainLoop has no option 'burnin'"),
        ({'model.detector.neck.type': 'FNP'}, "config.py: there is no type 'FNP'"),
        ({'train_cfg.reversal': 'dan'}, "Did you mean 'dann'"),
        ({'train_cfg.loss_weights.styl3': 'linear'}, "Did you mean 'style3'"),
        ({'train_dataloader.sampler.ratio': (1, 0)}, 'need target images'),
        ({'model.detector.roi_head.bbox_head.num_classes': 3}, r"num_classes is 3.*\['car', 'person'\]"),
    ],
)
def test_impossible_settings_are_refused(options, message, domains):
    with pytest.raises(InputError, match=message):
        train('run', narrow_config('ssa-da', 4, domains, **options))


def test_a_loss_that_is_not_finite_stops_the_run_and_is_named(domains):
    with pytest.raises(Diverged, match=r'step 1: not finite: style4\.loss'):
        train('run', narrow_config('ssa-da', 2, domains, **{'model.adapters.style4.loss_weight': 1e308}))
    assert not Run('run').started


def test_logs_reach_other_back_ends(domains):
    accumulator = pytest.importorskip('tensorboard.backend.event_processing.event_accumulator')
    train(
        'run', narrow_config('ssa-da', 2, domains, **{'visualizer.vis_backends': [dict(type='TensorboardVisBackend')]})
    )
    events = accumulator.EventAccumulator(str(next(Path('run').glob('*/vis_data'))))
    assert {'style3.acc_target', 'coco/ap50'} <= set(events.Reload().Tags()['scalars'])


class Smooth(Hook):
    """Puts a loss that is a plain mean over images in place of the detector's, which samples anchors at random."""

    def before_backward(self, runner, step, losses):
        losses.clear()
        losses['loss_smooth'] = step.maps[runner.model.adapters.seen]['source'].values.square().mean()


def test_accumulation_matches_the_larger_batch_in_weights_schedule_and_teacher(tmp_path):
    square = dict(source=write_coco(tmp_path / 'a'), target=write_coco(tmp_path / 'b', seed=1))
    results = []
    for passes in (1, 2):
        options = {
            'model.adapters': dict(view=None, seen=dict(type='LocalDiscriminatorNeck', tap='block4')),
            'model.adapters.teacher.thresholds': (0.1, 0.8),
            'train_cfg': dict(burn_in=0, reversal='linear'),
            'train_dataloader.batch_size': 8 // passes,
            'optim_wrapper': dict(accumulative_counts=passes, precision='float32', optimizer=dict(type='SGD', lr=1)),
        }
        cfg = narrow_config('teacher', 4, square, **options)
        for node in nodes(cfg.train_dataloader):
            if node.get('type') == 'Resize':
                node['keep_ratio'] = False
        cfg.visualizer.name = f'passes{passes}'
        with quietly():
            runner = Runner.from_cfg(Config(dict(cfg.to_dict(), work_dir=f'run{passes}', experiment_name=f'a{passes}')))
        runner.register_hook(Smooth())
        runner.train()
        logged = [
            [record[key] for key in ('step', 'lr', 'reversal', 'loss')] for record in Run(f'run{passes}').history()
        ]
        results.append((runner.model.state_dict(), logged))
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)
    weights, logged = results[1]
    assert logged[-1][-1] < 0.9 * logged[0][-1]
    assert weights['adapters.teacher.thresholds.updates'] == 4


def test_a_collapse_is_recorded_and_pseudo_boxes_are_logged_by_class(domains, monkeypatch):
    monkeypatch.setattr(ClassThresholds, 'collapsed', lambda self: self.updates == 1)
    train('run', narrow_config('teacher', 4, domains, **{'train_cfg.burn_in': 1}))
    results, history = Run('run').results(), Run('run').history()
    assert (results['collapsed_steps'], results['protocol']['model']) == (1, 'teacher')
    assert {'teacher.boxes/car', 'teacher.threshold/person'} <= history[-1].keys() - history[0].keys()
    log = next(Path('run').glob('*/*.log')).read_text()
    assert 'collapsed at step 3' in log
    assert 'teacher/coco/ap50' in log


def test_validation_without_labels_says_so_and_prints_no_nan(domains):
    cfg = narrow_config('source-only', 1, domains)
    cfg.val_dataloader.dataset.update(path=str(domains['target'].parent / 'images'), classes=None)
    train('run', cfg)
    log = next(Path('run').glob('*/*.log')).read_text()
    assert 'AP cannot be computed' in log
    assert not re.search(r'\bnan\b', log, re.I)
    assert Run('run').results()['ap50'] is None
