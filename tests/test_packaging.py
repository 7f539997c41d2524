import sys
from pathlib import Path

import pytest
from support import NARROW, ROOT, options, run, write


def test_a_wheel_built_from_the_source_archive_trains_through_mim_outside_the_checkout(tmp_path):
    """The other tests run on the editable install."""
    for module in ('hatchling', 'mim'):
        pytest.importorskip(module)
    run(sys.executable, '-m', 'hatchling', 'build', '-t', 'sdist', '-d', tmp_path, cwd=ROOT)
    install = ['pip', 'install', '--no-deps', '--no-build-isolation', '--no-index', '--target', 'site']
    run(sys.executable, '-m', *install, next(tmp_path.glob('*.tar.gz')))
    shipped = {path.name for path in Path('site/mmdet_da/.mim').iterdir() if not path.is_symlink()}
    assert shipped == {'configs', 'tools', 'model-index.yml'}
    assert Path('site/mmdet_da/visualization/report.html').is_file()

    write(
        tmp_path / 'mine.py',
        "_base_ = 'mmdet_da::demo/ssa-da_faster-rcnn_r18_demo.py'\ntrain_cfg = dict(max_iters=1)\n",
    )
    done = run('mim', 'train', 'mmdet_da', 'mine.py', *options(NARROW), PYTHONPATH=tmp_path / 'site')
    assert str(tmp_path / 'site/mmdet_da/.mim/tools/train.py') in done.stdout
    assert Path('work_dirs/mine/results.json').is_file()
