import os

import pytest
import torch
from mmengine.registry import init_default_scope
from support import write_coco

import mmdet_da  # noqa: F401

# The tests' tensors are tiny, and two test processes share the machine.
os.environ['OMP_NUM_THREADS'] = '1'
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test starts in an empty folder, in mmdet's scope, from the same seed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr('mmdet_da.datasets.readers.cityscapes.cache_folder', lambda: tmp_path / '.cache')
    init_default_scope('mmdet')
    torch.manual_seed(0)


@pytest.fixture(scope='session')
def domains(tmp_path_factory):
    """COCO files of three small sets that share no image."""
    root = tmp_path_factory.mktemp('domains')
    return {name: write_coco(root / name, seed=seed) for seed, name in enumerate(['source', 'target', 'test'])}
