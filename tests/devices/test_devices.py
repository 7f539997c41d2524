import shutil
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from support import NARROW_VIT, ROOT, fails, run, write

from mmdet_da.apis import adapting
from mmdet_da.devices import choose_device

HERE = Path(__file__).parent
ON_CUDA = """
import sys, pretend_cuda, pytest, torch
if not torch.cuda.is_available():
    pretend_cuda.install() if pretend_cuda.is_possible() else sys.exit(77)
sys.exit(pytest.main(sys.argv[1:]))
"""


@pytest.mark.parametrize('selection', ['each_method', 'not each_method'])
def test_the_cuda_paths(selection, tmp_path):
    options = ['-q', '--tb=short', '-p', 'no:cacheprovider', f'--basetemp={tmp_path / "tests"}', '-k', selection]
    done = run(sys.executable, '-c', ON_CUDA, HERE / 'on_cuda.py', *options, PYTHONPATH=HERE, check=False, cwd=ROOT)
    if done.returncode == 77:
        pytest.skip('needs a GPU, or a recent CUDA build of torch to pretend one')
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-3000:]


def test_apples_gpu_is_neither_chosen_nor_accepted(domains, monkeypatch):
    monkeypatch.setattr('mmengine.device.utils.DEVICE', 'mps')
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: False)
    assert choose_device() == torch.device('cpu')
    arguments = ['adapt', '--source', domains['source'], '--target', domains['target'], '--work-dir', 'run']
    assert "does not work on Apple's GPUs" in fails(*arguments, '--device', 'mps')
    assert adapting.adapt(domains['source'], domains['target'], 'run', iters=1, cfg_options=NARROW_VIT)['ap50'] is None


@pytest.mark.parametrize(
    ('failure', 'message'),
    [
        (lambda: torch.empty(2**60, dtype=torch.uint8), 'error: out of memory'),
        (lambda: bytearray(2**60), 'error: out of memory'),
        (torch.cuda.OutOfMemoryError('CUDA out of memory. Tried to allocate 2 GiB'), 'error: out of memory'),
        (RuntimeError('CUDA error: no kernel image is available\nMore'), 'is available. Run `mmdet-da doctor`'),
    ],
)
def test_the_hardwares_failures_end_with_one_message(failure, message, monkeypatch):
    monkeypatch.setattr(
        'mmdet_da.apis.export', Mock(side_effect=failure if isinstance(failure, Exception) else lambda **_: failure())
    )
    assert message in fails('export', 'run', '--out', 'out')


def test_a_checkout_without_links_finds_its_configs(tmp_path):
    for name in ('mmdet_da', 'configs'):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns('.mim', '__pycache__'))
    write(tmp_path / 'mmdet_da/.mim/configs', '../../configs')
    program = 'from mmdet_da.apis.configs import shipped; print(shipped("preset", "tiny").filename)'
    assert run(sys.executable, '-c', program, cwd=tmp_path).stdout.startswith(str(tmp_path / 'configs'))
