"""``--devices``, on CPU ranks."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import NARROW, fails, narrow_config, options

from mmdet_da.apis import adapt, predict, recipe
from mmdet_da.apis.runs import Run


@pytest.mark.parametrize(
    ('method', 'ranks', 'each'), [('teacher', 1, 4), ('teacher', 2, 2), ('teacher', 3, 2), ('source-only', 2, 1)]
)
def test_each_rank_has_its_part_of_the_batch(method, ranks, each):
    cfg = narrow_config(method)
    recipe.share_batch(cfg, ranks)
    assert cfg.train_dataloader.batch_size == each


def test_two_ranks_stop_at_a_signal_resume_and_predict(domains, capfd):
    data = [
        '--source',
        domains['source'],
        '--target',
        domains['target'],
        '--test',
        domains['test'],
        '--work-dir',
        'run',
    ]
    settings = [
        '--preset',
        'tiny',
        '--iters',
        30,
        '--image-size',
        64,
        '--devices',
        2,
        '--device',
        'cpu',
        *options(NARROW),
    ]
    command = list(map(str, [sys.executable, '-m', 'mmdet_da_cli', 'adapt', *data, *settings]))
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not Run('run').started:
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
        errors = process.communicate()[1]
    assert (process.returncode, 'Stopped by SIGTERM' in errors, 'Traceback' in errors) == (143, True, False), errors

    handler, shared = signal.getsignal(signal.SIGTERM), dict(device='cpu', devices=2)
    same = dict(test=domains['test'], preset='tiny', iters=30, image_size=64, cfg_options=NARROW)
    results = adapt(domains['source'], domains['target'], 'run', resume=True, **same, **shared)
    assert (results['protocol']['batch_size'], Run('run').config().train_dataloader.batch_size) == (8, 4)
    assert (results['ap50'] is None, Path('run/report.html').is_file()) == (False, True)
    assert (signal.getsignal(signal.SIGTERM), capfd.readouterr().out) == (handler, '')

    shutil.copytree(domains['test'].parent / 'images', 'photos')
    alone, together = (
        predict('run', 'photos', 'alone', precision='float32'),
        predict('run', 'photos', 'out', precision='float32', **shared),
    )
    assert [own['image'] for own in together] == [own['image'] for own in alone]
    assert [own['detections'][0]['score'] for own in together] == pytest.approx(
        [own['detections'][0]['score'] for own in alone], abs=2e-4
    )
    for rank in range(2):
        lines = Path(f'out/.predictions.{rank}.jsonl').read_text().splitlines()
        assert [json.loads(line)[1] for line in lines] == together[rank::2]


def test_an_error_in_a_rank_is_the_commands_own(domains, capfd):
    data = '--source', domains['source'], '--target', domains['target'], '--work-dir', 'run', '--device', 'cpu'
    wrong = options({**NARROW, 'model.adapters.teacher.momentun': 1})
    assert 'momentun' in fails('adapt', *data, '--preset', 'tiny', '--devices', 2, *wrong)
    assert 'Traceback' not in capfd.readouterr().err
    assert 'this machine has' in fails('adapt', *data, '--devices', 9999)
    assert 'is 1 or more' in fails('adapt', *data, '--devices', 0)
