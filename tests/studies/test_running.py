"""``mmdet-da study``, with its processes."""

import csv
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
import yaml
from support import NARROW, assert_identical, fails, write

from mmdet_da.apis import adapt, study
from mmdet_da.apis.runs import Run
from mmdet_da_cli import main

FRAGILE = """
from pathlib import Path
from mmdet.registry import MODELS
from mmdet_da.errors import InputError
from mmdet_da.models import Adapter

@MODELS.register_module(force=True)
class Fragile(Adapter):
    def loss(self, step):
        if Path('broken').exists():
            raise InputError('It broke.')
        return {'loss': step.maps[self]['target'].mean().mean()}
"""


def study_file(domains, **keys):
    task = dict(name='a & b', **{name: str(path) for name, path in domains.items()})
    settings = dict(tasks=[task], preset='tiny', image_size=64, iters=2, cfg_options=NARROW) | keys
    return write(Path('plans/study.yaml'), yaml.safe_dump(settings))


def table():
    with Path('out/table.csv').open(encoding='utf-8') as file:
        return list(csv.DictReader(file))


def test_it_goes_on_past_a_failed_run_and_then_trains_only_that(domains, capsys):
    write(Path('plans/fragile_adapter.py'), FRAGILE)
    method = (
        "custom_imports = dict(imports=['fragile_adapter'])\nadapters = dict(own=dict(type='Fragile', tap='high'))\n"
    )
    write(Path('plans/mine.py'), method)
    file, broken = study_file(domains, methods=['mine.py', 'source-only'], seeds=[5]), write(Path('broken'), '')
    message = fails('study', file, '--work-dir', 'out', '--jobs', 2)
    assert ('1 of 2 runs failed' in message, '/mine.py/seed-5: It broke.' in message) == (True, True)
    assert [(own['method'], own['seeds'], own['ap50'] != '') for own in table()] == [
        ('mine.py', '0', False),
        ('source-only', '1', True),
    ]
    assert 'It broke.' in Path('out/report.html').read_text()

    broken.unlink()
    (finished,) = Path('out').glob('*/source-only/seed-5/results.json')
    before = finished.stat().st_mtime_ns
    capsys.readouterr()
    assert main(['study', str(file), '--work-dir', 'out', '--commands']) == 0
    (command,) = capsys.readouterr().out.splitlines()
    assert main(shlex.split(command)[1:]) == 0
    mine, baseline = study(file, 'out')
    assert (mine['gain'], finished.stat().st_mtime_ns) == (mine['ap50'] - baseline['ap50'], before)
    assert (Run(finished.parent).results()['protocol']['seed'], baseline['ap50']) == (
        5,
        Run(finished.parent).results()['ap50'],
    )

    write(Path('plans/mine.py'), method.replace('high', 'low'))
    assert 'mine.py/seed-5 was run with other settings' in fails('study', file, '--work-dir', 'out')
    for name in ('table.tex', 'table.csv', 'scores.pdf', 'report.html'):
        theirs = write(Path(name.replace('.', '-'), name), 'theirs')
        assert 'would be overwritten' in fails('study', file, '--work-dir', theirs.parent)


def test_after_a_signal_it_resumes_and_its_baseline_is_adapts(domains):
    file = study_file(domains, methods=['auto'], iters=20)
    command = [sys.executable, '-m', 'mmdet_da_cli', 'study', str(file), '--work-dir', 'out']
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not list(Path('out').glob('*/auto/seed-0/iter_*.pth')):
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
        errors = process.communicate()[1]
    assert (process.returncode, 'The same command goes on' in errors, table()[0]['seeds']) == (143, True, '0')
    assert not list(Path('out').glob('*/auto/baseline-0'))

    (row,) = study(file, 'out', jobs=2)
    assert 'Resuming from' in next(Path('out/logs').rglob('seed-0.log')).read_text()
    settings = dict(test=domains['test'], preset='tiny', image_size=64, iters=20, cfg_options=NARROW)
    assert adapt(domains['source'], domains['target'], 'alone', baseline=True, **settings)['ap50'] == row['ap50']
    for own, expected in (('seed-0', 'alone'), ('baseline-0', 'alone/source-only')):
        runs = next(Path('out').glob(f'*/auto/{own}')), expected
        assert_identical(*(torch.load(Run(run).checkpoint())['state_dict'] for run in runs))


def test_a_benchmark_takes_a_method_that_the_zoo_lacks(capsys):
    options = {**NARROW, 'train_dataloader.num_workers': 0, 'val_dataloader.num_workers': 0}
    plan = dict(tasks=[dict(name='demo', benchmark='faster-rcnn_r18_demo')], methods=['swda'], iters=1, seeds=[7])
    file = write(Path('study.yaml'), yaml.safe_dump(dict(plan, cfg_options=options, baseline=False)))
    for only in (['--only', 'demo/swda/seed-7'], []):
        assert main(['study', str(file), '--work-dir', 'out', *only]) == 0
    results = Run('out/demo/swda/seed-7').results()
    assert [results['method'], *map(results['protocol'].get, ('seed', 'steps', 'batch_size'))] == ['swda', 7, 1, 8]
    assert float(table()[0]['ap50']) == pytest.approx(results['ap50'], abs=1e-4)
    assert "Did you mean 'aldi'" in fails('study', 'aldy', '--work-dir', 'out')
