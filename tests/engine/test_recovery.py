"""Kills, signals, a full disk and divergence, in real processes."""

import random
import shutil
import time
from pathlib import Path

import pytest
import torch
from jobs import Job
from support import assert_identical, narrow_config, write_coco

pytestmark = pytest.mark.xdist_group('jobs')


def config(domains, steps=6, workers=0, interval=2, **options):
    settings = {
        'train_cfg.burn_in': steps // 2,
        'train_dataloader.num_workers': workers,
        'default_hooks.checkpoint.interval': interval,
        'model.adapters.teacher.thresholds': (0.1, 0.8),
    }
    return narrow_config('auto', steps, dict(domains, test=None), **settings | options)


def saved_step(job):
    return int(job.run.checkpoint().stem.removeprefix('iter_')) if job.run.started else 0


def test_twenty_kills_at_random_times_end_on_the_weights_of_an_unbroken_run(domains):
    """A checkpoint per step, so that about half of the time is spent writing one."""
    cfg, chance, steps = config(domains, 50, interval=1, **{'train_cfg.burn_in': 12}), random.Random(0), []
    unbroken = Job(cfg, 'unbroken').weights()
    for _ in range(20):
        job = Job(cfg, resume='auto')
        before = saved_step(job)
        while saved_step(job) == before and job.ranks[0].is_alive():
            time.sleep(0.005)
        time.sleep(chance.uniform(0, 0.2))
        job.kill()
        steps.append(saved_step(job))
    assert steps[0] < 12 < steps[-1]
    assert_identical(Job(cfg, resume='auto').weights(), unbroken)
    assert sorted(path.name for path in Path('run').glob('iter_*')) == ['iter_49.pth', 'iter_50.pth']


@pytest.mark.parametrize(('ranks', 'workers'), [(1, 2), (2, 0)])
def test_signals_save_and_exit_and_a_dead_rank_ends_the_job(ranks, workers, domains):
    cfg, last = config(domains, 8, workers, interval=3), ranks - 1
    unbroken = Job(cfg, 'unbroken', ranks).weights()
    for kind, step, code in (('SIGTERM', 2, 143), ('SIGINT', 5, 130)):
        job = Job(cfg, ranks=ranks, resume='auto', fault=dict(kind=kind, step=step, rank=last))
        assert job.ended() == [(code, f'Stopped by {kind} and saved at step {step}. Continue with --resume.')] * ranks
        assert saved_step(job) == step
    job = Job(cfg, ranks=ranks, resume='auto', fault=dict(kind='SIGKILL', step=8, rank=last))
    assert all(code for code, _ in job.ended())
    assert_identical(Job(cfg, ranks=ranks, resume='auto').weights(), unbroken)


@pytest.mark.parametrize(
    ('kind', 'ranks', 'message'),
    [
        ('loss', 2, 'Training diverged at step 4: not finite: loss_bbox.'),
        ('gradient', 2, 'Training diverged at step 4: not finite: the gradient.'),
        ('weight', 1, 'Training diverged by step 4: not finite: the weight detector.backbone.bn1.running_var.'),
        ('full disk', 1, 'iter_4.pth'),
    ],
)
def test_a_fault_stops_every_rank_and_leaves_the_last_checkpoint(kind, ranks, message, domains):
    cfg = config(domains, **{'default_hooks.checkpoint.max_keep_ckpts': 1})
    job = Job(cfg, ranks=ranks, fault=dict(kind=kind, step=4, rank=ranks - 1))
    for code, errors in job.ended():
        assert code == 1
        assert errors.startswith('error: ')
        assert message in errors
    assert [path.name for path in Path('run').glob('iter_*')] == ['iter_2.pth']
    assert all(value.isfinite().all() for value in torch.load(job.run.checkpoint())['state_dict'].values())


def test_a_run_folder_is_kept_from_a_new_run_and_from_another_method_or_other_classes(domains):
    Job(config(domains, 2)).weights()
    before = Path('run/job.py').read_text()
    other_classes = config(domains, 4, **{'train_dataloader.dataset.source.classes': ['person', 'car']})
    for cfg, resume, message in (
        (config(domains, 4), None, 'holds a run already'),
        (narrow_config('swda', 4, domains), 'auto', "it has the method 'auto', not 'swda'"),
        (other_classes, 'auto', "the classes ['car', 'person'], not ['person', 'car']"),
    ):
        ((code, errors),) = Job(cfg, resume=resume).ended()
        assert (code, errors.count('\n')) == (1, 0)
        assert message in errors
    assert Path('run/job.py').read_text() == before

    shutil.move('run', 'moved')
    assert Job(config(domains, 4), 'moved', resume='auto').weights()


def test_an_image_that_a_worker_cannot_decode_is_named_in_one_line(domains, tmp_path):
    target, image = write_coco(tmp_path / 'target'), tmp_path / 'target/images/03.png'
    image.write_bytes(image.read_bytes()[:200])
    cfg = narrow_config('ssa-da', 4, dict(domains, target=target), **{'train_dataloader.num_workers': 2})
    ((code, errors),) = Job(cfg).ended()
    assert code == 1
    assert errors.splitlines()[-1].startswith(f'error: {image} cannot be decoded: it is cut short')
    assert 'Traceback' not in errors
