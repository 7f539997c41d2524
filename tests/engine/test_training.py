import json
import shutil
from pathlib import Path

import pytest
import torch
from mmcv.transforms import LoadImageFromFile
from support import METHODS, narrow_config

from mmdet_da import InputError
from mmdet_da.apis.runs import Run
from mmdet_da.engine.loop import Diverged
from mmdet_da.engine.schedule import Ramp, Schedule


def train(name, cfg, resume=False):
    run = Run(name)
    run.train(cfg, resume)
    return torch.load(run.checkpoint(), weights_only=True)['state_dict']


def assert_identical(first, second):
    torch.testing.assert_close(first, second, atol=0, rtol=0)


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


@pytest.mark.parametrize(('method', 'workers', 'stop'), [('ssa-da', 0, 1), ('htcn-dadain', 2, 3)])
def test_resume_is_exact_and_decodes_no_skipped_image(method, workers, stop, domains, monkeypatch):
    options = {
        'default_hooks.checkpoint': dict(interval=1, max_keep_ckpts=9),
        'train_dataloader.num_workers': workers,
        'train_cfg': dict(burn_in=2, reversal='dann'),
    }
    cfg = narrow_config(method, 5, dict(domains, test=None), **options)
    unbroken = train('unbroken', cfg)
    shutil.copytree('unbroken', 'broken')
    Path('broken/last_checkpoint').write_text(str(Path(f'elsewhere/iter_{stop}.pth').absolute()))
    Path('broken/iter_5.pth').unlink()

    decoded, load = [], LoadImageFromFile.transform
    monkeypatch.setattr(LoadImageFromFile, 'transform', lambda self, item: decoded.append(1) or load(self, item))
    assert_identical(train('broken', cfg, resume=True), unbroken)
    assert workers or len(decoded) == (5 - stop) * 4
    assert [record['step'] for record in Run('broken').history()] == [1, 2, 3, 4, 5]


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
