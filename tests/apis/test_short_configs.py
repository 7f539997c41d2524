"""Configs that stand for a call of ``adapt``, and the seeds of ``tools/train.py``."""

import json
import runpy
import sys
from pathlib import Path

import pytest
import torch
from support import NARROW, ROOT, assert_identical, narrow_config, options, write

from mmdet_da.apis import adapt
from mmdet_da.apis.runs import Run


@pytest.fixture
def script(monkeypatch):
    def call(name, *arguments):
        monkeypatch.setattr(sys, 'argv', [name, *map(str, arguments)])
        monkeypatch.setenv('LOCAL_RANK', '0')
        runpy.run_path(str(ROOT / 'tools' / f'{name}.py'), run_name='__main__')

    return call


def weights(run):
    return torch.load(Run(run).checkpoint())['state_dict']


def test_it_trains_what_adapt_does(domains, script):
    given = dict(source=str(domains['source']), target=str(domains['target']), preset='tiny', image_size=64, iters=9)
    write(Path('base.py'), f'adapt = {given!r}\n')
    write(
        Path('mine.py'), "_base_ = 'base.py'\nadapt = dict(method='ssa-da')\nmodel = dict(adapters=dict(style3=None))\n"
    )
    script('train', 'mine.py', '--seed', 4, *options({**NARROW, 'adapt.iters': 2}))
    same = dict(given, method='ssa-da', iters=2, seed=4, cfg_options={**NARROW, 'model.adapters.style3': None})
    adapt(work_dir='run', **same)
    assert_identical(weights('work_dirs/mine'), weights('run'))
    assert not any('style3' in key for key in weights('run'))
    script('train', 'mine.py', '--seed', 4, '--resume', *options({**NARROW, 'adapt.iters': 2}))
    with pytest.raises(SystemExit, match="Did you mean 'method'"):
        script('train', 'mine.py', '--work-dir', 'other', *options({'adapt.metod': 'auto'}))
    with pytest.raises(SystemExit, match='config that its run folder holds'):
        script('test', 'mine.py', Run('run').checkpoint())


def test_the_seed_is_0_unless_given_and_a_test_records_that_of_the_weights(domains, script):
    cfg = narrow_config('source-only', 1, domains)
    cfg.pop('randomness')
    cfg.dump('unseeded.py')
    script('train', 'unseeded.py', '--work-dir', 'default')
    script('train', 'unseeded.py', '--work-dir', 'given', '--seed', 9)
    script('train', 'unseeded.py', '--work-dir', 'given', '--resume')
    assert [Run(name).results()['protocol']['seed'] for name in ('default', 'given')] == [0, 9]
    script('test', 'default/unseeded.py', Run('given').checkpoint(), '--work-dir', 'tested')
    assert json.loads(next(Path('tested').glob('*/results.json')).read_text())['protocol']['seed'] == 9
