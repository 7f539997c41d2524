import os
import pickle

import pytest
import torch
from PIL import Image
from support import CLASSES, narrow_config, write_coco
from torch.utils.data import DataLoader

from mmdet_da.datasets import DomainDataset
from mmdet_da.datasets.pipelines import DecodeImage
from mmdet_da.seeding import seeded

pytestmark = pytest.mark.skipif(not hasattr(os, 'preadv'), reason='no cache on this system')


@pytest.fixture
def decoded(monkeypatch):
    paths, load = [], DecodeImage.transform
    monkeypatch.setattr(DecodeImage, 'transform', lambda s, item: paths.append(item['img_path']) or load(s, item))
    return paths


def dataset(labels, **options):
    pipeline = narrow_config('source-only').train_dataloader.dataset.source.pipeline
    return DomainDataset(str(labels), pipeline, CLASSES, **options)


def one_pass(data):
    with seeded(0):
        items = [data[place] for place in range(len(data))]
    samples = [item['data_samples'] for item in items]
    return [item['inputs'].tolist() for item in items], [
        (s.metainfo, s.gt_instances.bboxes.tensor.tolist()) for s in samples
    ]


def test_the_second_pass_decodes_nothing_and_equals_mmdets_pipeline(domains, decoded):
    expected, cached = one_pass(dataset(domains['source'], cache_gib=0)), dataset(domains['source'])
    assert one_pass(cached) == expected
    decoded.clear()
    assert one_pass(cached) == expected
    assert decoded == []
    assert one_pass(pickle.loads(pickle.dumps(cached))) == expected


def test_workers_share_it(domains, decoded):
    cached = dataset(domains['source'])
    assert len(list(DataLoader(cached, num_workers=2, collate_fn=len, multiprocessing_context='fork'))) == 6
    one_pass(cached)
    assert decoded == []


def test_a_changed_file_is_read_anew_even_with_its_old_date(tmp_path):
    cached, path = dataset(write_coco(tmp_path)), tmp_path / 'images/00.png'
    before, status = cached[0]['inputs'], path.stat()
    Image.eval(Image.open(path), lambda value: 255 - value).save(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (cached[0]['inputs'].float().mean() + before.float().mean()) == pytest.approx(255, abs=1)


def test_it_stops_at_its_bound_and_survives_a_torn_entry(domains, decoded):
    cached = dataset(domains['source'], cache_gib=55_000 / 2**30)  # two images of 96×77
    expected, descriptor = one_pass(cached), cached.pipeline.transforms[1].file.fileno()
    assert 0 < os.fstat(descriptor).st_blocks * 512 <= 55_000 + 4096
    os.pwrite(descriptor, bytes(torch.zeros(50, dtype=torch.uint8).tolist()), 1000)
    decoded.clear()
    assert one_pass(cached) == expected
    assert len(decoded) == 5
