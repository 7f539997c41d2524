"""With tokens whose meaning is known, in place of a ViT's."""

import json

import cv2
import numpy as np
import pytest
import torch
from mmdet.registry import DATASETS
from PIL import Image, ImageDraw
from support import save, write

from mmdet_da.datasets.fixed_views import FixedViews
from mmdet_da.evaluation.likeness import Probes

PIPELINE = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations'), dict(type='PackDetInputs')]


@pytest.fixture
def bars(tmp_path):
    """A yellow bar of 48 × 12 pixels on dark blue."""
    picture = Image.new('RGB', (192, 192), (0, 0, 90))
    ImageDraw.Draw(picture).rectangle((72, 90, 119, 101), 'yellow')
    save(picture, tmp_path / 'a.png')
    labels = dict(
        images=[dict(id=0, file_name='a.png', width=192, height=192)],
        annotations=[dict(id=1, image_id=0, category_id=1, bbox=[72, 90, 48, 12])],
        categories=[dict(id=1, name='bar')],
    )
    path = write(tmp_path / 'a.json', json.dumps(labels))
    return DATASETS.build(dict(type='DomainDataset', path=str(path), classes=['bar'], pipeline=PIPELINE))


def tokens(pixels):
    """Each has its colour, and on a bar that bar's size and slant, and how far off its middle it lies."""
    small = cv2.resize(pixels, (24, 24), interpolation=cv2.INTER_NEAREST_EXACT) / 255
    _, parts, stats, middles = cv2.connectedComponentsWithStats((pixels[..., 1] > 127).astype(np.uint8))
    sizes = np.log(stats[:, cv2.CC_STAT_AREA]) / 2
    filled = stats[:, cv2.CC_STAT_AREA] / stats[:, cv2.CC_STAT_WIDTH] / stats[:, cv2.CC_STAT_HEIGHT]
    traits = np.stack([np.cos(sizes), np.sin(sizes), filled], 1) * (np.arange(len(stats)) > 0)[:, None]
    part, places = parts[2::4, 2::4], np.mgrid[2:96:4, 2:96:4].T
    off = np.abs(places - middles[part]) / stats[part, 2:4] * (part > 0)[..., None]
    return torch.from_numpy(np.dstack([small, traits[part], off, np.ones((24, 24))])).permute(2, 0, 1)


def test_it_finds_the_size_the_slant_and_the_look(bars):
    probes = Probes(FixedViews(bars, 60, 96, (0.5, 2), 0.4, looks=dict(grey=0.2, noise=0.2)), tokens)
    small, large, turned, grey = (
        probes.likeness(FixedViews(bars, 8, 96, **settings))
        for settings in (dict(zoom=(0.75, 0.75)), dict(zoom=(1.5, 1.5)), dict(rotation=1), dict(looks=dict(grey=1)))
    )
    assert (small.object_size, large.object_size) == pytest.approx((18, 36), rel=0.2)
    assert max(small.askew, large.askew) < 0.2 < 1 < turned.askew
    assert small.looks['grey'] < 0.2 < 2 < grey.looks['grey']
    assert probes.likeness(FixedViews(bars, 2, 96, looks=dict(dark=1), zoom=(0.01, 0.01))).object_size is None
