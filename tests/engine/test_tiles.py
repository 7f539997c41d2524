"""Large images, in training and prediction."""

import gc
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import NARROW, fails, save, write

from mmdet_da.apis import Predictor, adapt, evaluate, export, inspect, tiling
from mmdet_da.apis.configs import shipped
from mmdet_da.apis.configuring import configure
from mmdet_da.apis.runs import Run
from mmdet_da.datasets import DomainDataset, read_labelled, scratch
from mmdet_da.datasets.decoding import decode
from mmdet_da.datasets.tiles import OVERLAP, Tiling
from mmdet_da.engine.tiled_prediction import detect_in_tiles
from mmdet_da.structures import Detections

quickly = settings(max_examples=25, deadline=None, derandomize=True)


def field(size, sides, seed=0, cell=None):
    """Red rectangles on grey noise, one in each cell of a grid, and their boxes."""
    rng, cell = np.random.default_rng(seed), cell or sides[1] + 12
    pixels, boxes = rng.integers(0, 120, (*size[::-1], 1), dtype=np.uint8).repeat(3, 2), []
    for x in range(0, size[0] - cell + 1, cell):
        for y in range(0, size[1] - cell + 1, cell):
            width, height = rng.integers(*sides, 2, endpoint=True)
            left, top = x + rng.integers(1, cell - width), y + rng.integers(1, cell - height)
            pixels[top : top + height, left : left + width] = 255, 0, 0
            boxes.append([int(own) for own in (left, top, left + width, top + height)])
    return Image.fromarray(pixels), boxes


def red_boxes(pictures, least=0.0):
    """A detector that makes no mistakes, and misses what is under a share of the long side."""
    for picture in pictures:
        stats = cv2.connectedComponentsWithStats((np.asarray(picture)[..., 0] > 200).astype(np.uint8))[2][1:, :4]
        boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:]])[stats[:, 2:].max(1) >= least * max(picture.size)]
        yield Detections(
            boxes.astype(np.float32), np.full(len(boxes), 0.95, np.float32), np.zeros(len(boxes), np.int64)
        )


def write_field(folder, size=(1500, 900), sides=(14, 20), seed=0):
    picture, boxes = field(size, sides, seed, cell=150)
    save(picture, Path(folder, 'field.png'))
    objects = [dict(id=n, image_id=0, category_id=1, bbox=[a, b, c - a, d - b]) for n, (a, b, c, d) in enumerate(boxes)]
    document = dict(
        images=[dict(id=0, file_name='field.png')], annotations=objects, categories=[dict(id=1, name='car')]
    )
    return write(Path(folder, 'labels.json').absolute(), json.dumps(document))


@quickly
@given(st.tuples(st.integers(1, 3000), st.integers(1, 3000)), st.integers(64, 700))
def test_windows_cover_an_image_and_overlap(size, side):
    windows = Tiling(side).windows(size)
    for axis, length in enumerate(size):
        spans = np.unique(windows[:, axis::2], axis=0)
        assert (spans[0, 0], spans[-1, 1]) == (0, length)
        assert (spans[:, 1] - spans[:, 0] == min(side, length)).all()
        assert (spans[:-1, 1] - spans[1:, 0] >= OVERLAP * side - 1).all()


@quickly
@given(
    st.tuples(st.integers(300, 700), st.integers(300, 700)),
    st.sampled_from([(5, 15), (15, 60), (60, 250)]),
    st.integers(0, 99),
)
def test_each_object_is_found_once_and_whole_even_if_no_tile_holds_it(size, sides, seed):
    picture, boxes = field(size, sides, seed)
    assert sorted(detect_in_tiles(picture, Tiling(100, always=True), red_boxes).boxes.tolist()) == sorted(boxes)


def test_tiles_are_taken_for_more_objects_and_not_for_more_pixels():
    calls = []

    def detect(pictures):
        return red_boxes((calls.append(1) or own for own in pictures), least=0.05)

    picture, boxes = field((1000, 800), (12, 20), cell=90)
    assert sorted(detect_in_tiles(picture, Tiling(100), detect).boxes.tolist()) == sorted(boxes)
    calls.clear()
    sharp, boxes = field((1000, 800), (120, 200), cell=400)
    assert sorted(detect_in_tiles(sharp, Tiling(100), detect).boxes.tolist()) == sorted(boxes)
    enlarged = field((12, 10), (1, 1), cell=20)[0].resize((1000, 800))
    assert (len(detect_in_tiles(enlarged, Tiling(100), detect)), len(calls)) == (0, 2)


def test_training_tiles_have_their_boxes_on_their_pixels_and_go_with_the_set(monkeypatch):
    labels = write_field('source')
    dataset = DomainDataset(str(labels), classes=['car'], tile_side=128)
    tiles, empty = dataset.images, 0
    for index in range(len(tiles)):
        (seen,), own = red_boxes([decode(tiles.path(index))]), tiles.boxes_of(index)
        assert sorted(seen.boxes.tolist()) == sorted(tiles.boxes[own].tolist())
        empty += tiles.ignored[own].all()
    areas = (tiles.boxes[:, 2:] - tiles.boxes[:, :2]).prod(1)
    assert (areas[tiles.ignored].max() < 0.4 * 20**2, areas[~tiles.ignored].min() >= 0.4 * 14**2) == (True, True)
    assert 0 < empty <= 0.2 * len(tiles)
    assert tiles.counts()['car'] >= 60
    folder = tiles.path(0).parent
    del dataset, tiles
    gc.collect()
    assert not folder.exists()
    monkeypatch.setattr(scratch, 'PIXELS', 10 * 128**2)
    assert (
        len(DomainDataset(str(labels), classes=['car'], tile_side=128))
        == len(DomainDataset('source', tile_side=128))
        == 10
    )


@pytest.mark.parametrize(
    ('preset', 'sides', 'expected'),
    [('tiny', (14, 20), (256, True)), ('tiny', (60, 90), (1500, False)), ('standard', (14, 20), (900, False))],
)
def test_tiles_are_chosen_only_if_objects_would_be_too_small(preset, sides, expected):
    assert tiling.from_source(shipped('preset', preset), read_labelled(write_field('set', sides=sides))) == expected


def test_a_run_on_large_frames_needs_no_option_and_scores_as_evaluate_does(capsys):
    source, target, test = (write_field(name, seed=seed) for seed, name in enumerate(['source', 'target', 'test']))
    options = {**NARROW, 'optim_wrapper.tuned': False, 'train_dataloader.batch_size': 4}
    results = adapt(
        source, target.parent, 'run', test=test, method='source-only', preset='tiny', iters=100, cfg_options=options
    )
    assert 'cut into tiles' in capsys.readouterr().err
    assert inspect(source, preset='tiny')['problems'] == []
    export('run', 'export')
    assert evaluate('export', test, precision='float32')['ap50'] == pytest.approx(results['ap50'], abs=0.5)
    assert results['ap50'] > 1 + 2 * evaluate('run', test, tiles='off')['ap50']


def test_an_image_size_that_shows_the_objects_needs_no_tiles():
    labels = write_field('set')
    for size, always in ((None, True), (1024, False)):
        settings = dict(source=labels, target='set', preset='tiny', image_size=size)
        (cfg,) = configure(Run('run'), torch.device('cpu'), {}, **settings)[0].values()
        assert cfg.tiling.always == always


def test_a_far_larger_target_is_taken_whole_unless_the_user_gives_tiles(domains, capsys):
    target = write_field('target').parent
    shared = dict(preset='tiny', method='source-only', iters=1, cfg_options=NARROW)
    for name, size, expected in (('whole', None, (1500, False)), ('tiled', 400, (400, True)), ('off', 0, None)):
        adapt(domains['source'], target, name, tile_size=size, **shared)
        assert Predictor(name).tiling == expected
        adapt(domains['source'], target, name, tile_size=size, resume=True, **shared)
    assert 'give --tile-size 80' in capsys.readouterr().err
    assert Run('tiled').config().train_dataloader.dataset.target.tile_side == 400
    assert 'at least 64' in fails(
        'adapt', '--source', domains['source'], '--target', target, '--work-dir', 'no', '--tile-size', 3
    )
