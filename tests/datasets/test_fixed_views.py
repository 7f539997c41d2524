import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mmdet.registry import DATASETS
from mmengine.registry import DefaultScope
from PIL import Image, ImageDraw
from support import save, write

from mmdet_da.datasets.fixed_views import FixedViews
from mmdet_da.datasets.looks import LOOKS, restyled
from mmdet_da.errors import InputError

PIPELINE = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations'), dict(type='PackDetInputs')]


def ellipses(folder, labels, crowd=0):
    """One white ellipse on black in each image."""
    images, annotations = [], []
    for number, label in enumerate(labels):
        picture, box = Image.new('RGB', (120, 90)), [40 + number % 5, 30, 40, 24]
        ImageDraw.Draw(picture).ellipse((box[0], box[1], box[0] + 39, box[1] + 23), 'white')
        save(picture, folder / f'{number}.png')
        images.append(dict(id=number, file_name=f'{number}.png', width=120, height=90))
        annotations.append(
            dict(id=number + 1, image_id=number, category_id=label, bbox=box, iscrowd=min(crowd, number))
        )
    categories = [dict(id=label, name=str(label)) for label in sorted(set(labels))]
    path = write(folder / 'a.json', json.dumps(dict(images=images, annotations=annotations, categories=categories)))
    classes = [own['name'] for own in categories]
    with DefaultScope.overwrite_default_scope('mmdet'):
        return DATASETS.build(dict(type='DomainDataset', path=str(path), classes=classes, pipeline=PIPELINE))


@pytest.fixture(scope='module')
def dataset(tmp_path_factory):
    return ellipses(tmp_path_factory.mktemp('ellipses'), [0] * 4)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(zoom=st.floats(0.3, 2), rotation=st.sampled_from([0, 1]), seed=st.integers(0, 99))
def test_boxes_stay_on_their_objects(dataset, zoom, rotation, seed):
    pixels, tiles = FixedViews(dataset, 1, 128, (zoom, zoom), rotation, seed=seed).view(0)
    assert sum(tile.pixels.size for tile in tiles) == pixels.size
    for tile in tiles:
        rows, columns = np.nonzero(tile.pixels[..., 0] > 127)
        drawn = np.add([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], tile.area[:2] * 2)
        np.testing.assert_allclose(tile.boxes, [drawn], atol=1.5)


def test_a_view_depends_on_the_seed_and_its_index_alone(dataset):
    def views(seed, order):
        own = FixedViews(dataset, 4, 64, (0.5, 1.5), 0.5, 0.3, dict.fromkeys(LOOKS, 0.5), seed)
        return {index: own[index]['inputs'].numpy().tobytes() for index in order}

    assert views(0, [0, 1, 2, 3]) == views(0, [3, 1, 1, 0, 2])
    assert len({*views(0, range(4)).values(), *views(1, range(4)).values()}) == 8


def test_a_rare_class_is_drawn_more_often(tmp_path):
    views = FixedViews(ellipses(tmp_path, [0] * 16 + [1]), 100, 64)
    labels = [int(views[index]['data_samples'].gt_instances.labels[0]) for index in range(100)]
    assert sum(labels) == pytest.approx(100 * 4 / (16 + 4), abs=1)  # its image counts sqrt(16) times


def test_images_with_no_object_get_a_fifth_of_the_views_at_most(tmp_path):
    views = FixedViews(ellipses(tmp_path, [0] * 30, crowd=1), 100, 64)
    assert sum(len(views[index]['data_samples'].gt_instances) for index in range(100)) == pytest.approx(80, abs=1)


def test_a_crowd_stays_ignored(tmp_path):
    views = FixedViews(ellipses(tmp_path, [0, 0], crowd=1), 10, 64)
    samples = [views[index]['data_samples'] for index in range(10)]
    assert {(len(own.gt_instances), len(own.ignored_instances)) for own in samples} == {(1, 0), (0, 1)}


def test_many_views_are_not_held_in_memory(dataset):
    few, many = FixedViews(dataset, 10, 64), FixedViews(dataset, 10**6, 64)
    assert few.view(0)[0] is few.view(0)[0]
    assert many.view(0)[0] is not many.view(0)[0]


@pytest.mark.parametrize('look', LOOKS)
def test_each_look_changes_an_image_and_takes_a_blank_one(look):
    image = np.random.default_rng(0).integers(0, 256, (20, 30, 3), dtype=np.uint8)
    assert np.array_equal(restyled(image, [], 0, np.random.default_rng(0)), image)
    assert np.abs(restyled(image, [look], 0, np.random.default_rng(0)) - image.astype(int)).mean() > 1
    assert restyled(0 * image[:1, :1], [look], 0.3, np.random.default_rng(0)).shape == (1, 1, 3)


@pytest.mark.parametrize(
    ('wrong', 'message'),
    [(dict(zoom=(2, 1)), 'A zoom is'), (dict(count=0), 'need a count'), (dict(looks=dict(gray=1)), 'grey')],
)
def test_wrong_settings_are_named(wrong, message, dataset):
    with pytest.raises(InputError, match=message):
        FixedViews(dataset, **{'count': 1, 'side': 64, **wrong})
