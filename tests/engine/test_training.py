import json
import re
import shutil
from pathlib import Path

import pytest
import torch
from mmdet.registry import HOOKS
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner
from support import METHODS, assert_identical, narrow_config, train, write_coco

from mmdet_da import InputError
from mmdet_da.apis import training
from mmdet_da.apis.runs import Run
from mmdet_da.apis.training import quietly
from mmdet_da.config_tree import nodes
from mmdet_da.datasets.pipelines import DecodeImage
from mmdet_da.engine.schedule import Ramp, Schedule
from mmdet_da.errors import Diverged
from mmdet_da.models import Phase
from mmdet_da.models.labellers.thresholds import ClassThresholds


@HOOKS.register_module()
class SeesNoTargetLabels(Hook):
    def before_backward(self, runner, step, losses):
        if 'teacher.loss_cls' not in losses:
            assert not any(len(sample.gt_instances) for sample in step.samples.get('target', ()))


@pytest.mark.parametrize('method', METHODS)
def test_target_labels_never_reach_training(method, domains):
    """True labels and a test set scored at every step; scrambled labels; a bare folder."""
    shutil.copytree(domains['target'].parent, 'target')
    labels = json.loads(domains['target'].read_text())
    labels['images'].reverse()
    labels['annotations'] = [dict(box, bbox=[1, 1, 5, 5], category_id=1) for box in labels['annotations'][:3]]
    Path('target/labels.json').write_text(json.dumps(labels))

    true = train('true', narrow_config(method, 2, domains, **{'train_cfg.val_interval': 1}))
    loading = narrow_config(method, 2, domains)  # as any of mmdet's data sets would load them
    loading.train_dataloader.dataset.target.update(loading.train_dataloader.dataset.source, path=str(domains['target']))
    loading.custom_hooks = [*loading.get('custom_hooks', []), dict(type='SeesNoTargetLabels')]
    assert_identical(train('loaded', loading), true)
    for name, target in dict(scrambled='target/labels.json', absent='target/images').items():
        assert_identical(train(name, narrow_config(method, 2, dict(source=domains['source'], target=target))), true)


@pytest.mark.parametrize(
    ('method', 'workers', 'stop'), [(own, 2, 3) if own == 'htcn-dadain' else (own, 0, 1) for own in METHODS]
)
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
    cfg.train_cfg.max_iters = 50_002
    training.train(cfg, Run('late'), 'late.pth', quiet=True)
    assert [record['step'] for record in Run('late').history()] == [50_001, 50_002]


def test_schedule_values():
    weights = dict(a=Ramp('linear', start=0.2, length=0.5), b=Ramp(end=3))
    schedule = Schedule(110, dict(a=10, b=10, late=60), Ramp('dann'), weights)
    assert not schedule(9)['a'].active
    assert schedule(10) == dict(a=Phase(True, 0, 0.2), b=Phase(True, 0, 3), late=Phase(False, 0, 1))
    assert schedule(35)['a'].reversal == pytest.approx(0.848284)
    assert schedule(65)['late'].reversal == pytest.approx(0.462117)
    assert [schedule(step)['a'].weight for step in (35, 60, 109)] == pytest.approx([0.6, 1, 1])


def test_each_part_has_its_own_start(domains):
    train('run', narrow_config('ssa-da+teacher', 4, domains, **{'model.adapters.style5.burn_in': 2}))
    history = Run('run').history()
    starts = {term: min(own['step'] for own in history if term in own) for term in history[-1]}
    assert [starts[term] for term in ('style3.loss', 'style5.loss', 'teacher.loss_cls')] == [1, 3, 4]
    assert Run('run').results()['method'] == 'ssa-da+teacher'


@HOOKS.register_module()
class Epochs(Hook):
    def before_backward(self, runner, step, losses):
        losses['seen_epoch'] = torch.tensor(float(runner.message_hub.get_info('epoch')))


def test_heads_that_count_epochs_see_twelve_in_a_run(domains):
    train('run', narrow_config('source-only', 4, domains, custom_hooks=[dict(type='Epochs')]))
    assert [record['seen_epoch'] for record in Run('run').history()] == [0, 3, 6, 9]


def test_a_longer_run_resumes_at_the_rates_of_its_own_schedule(domains):
    for name, steps, resume in (('long', 8, False), ('short', 4, False), ('short', 8, True)):
        train(name, narrow_config('source-only', steps, dict(domains, test=None)), resume)
    resumed, unbroken = ([(own['lr'], own['base_lr']) for own in Run(name).history()[4:]] for name in ('short', 'long'))
    assert resumed == unbroken
    assert resumed[0][1] > 1e-4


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
        ({'train_cfg.burnin': 1}, "AdversarialTrainLoop has no option 'burnin'"),
        ({'model.detector.neck.type': 'FNP'}, "there is no type 'FNP'"),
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
        for name in [name for name in losses if 'loss' in name]:
            del losses[name]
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
