"""Images from memory, and pre-labels."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import NARROW, fails, save, scenes, write

from mmdet_da.apis import Predictor, adapt, inspect, predict
from mmdet_da.datasets import read_labelled
from mmdet_da.datasets.decoding import decode
from mmdet_da.errors import InputError
from mmdet_da_cli import main

pytestmark = pytest.mark.xdist_group('predicting')
FORMATS = ['coco', 'yolo', 'voc']
ALIASES = {'car': '<car> & "van": é', 'person': 'null'}


@pytest.fixture(scope='module')
def run(domains, tmp_path_factory):
    folder = tmp_path_factory.mktemp('predicting') / 'run'
    settings = dict(preset='tiny', method='source-only', iters=1, aliases=ALIASES, cfg_options=NARROW)
    adapt(domains['source'], domains['target'], folder, **settings)
    return folder


@pytest.fixture
def photos():
    """Two of one name, one that is stored turned, one of 16 bits, and one that is half transparent."""
    pictures, exif = [picture for _, picture, _ in scenes(5)], Image.Exif()
    exif[0x0112] = 6
    save(pictures[0], Path('photos/day/a b.png'))
    save(pictures[1], Path('photos/day_a_b.jpg'))
    pictures[2].save('photos/turned.jpg', exif=exif.tobytes())
    Image.fromarray(np.asarray(pictures[3])[..., 0].astype(np.uint16) * 9).save('photos/deep.png')
    pictures[4].putalpha(128)
    pictures[4].save('photos/clear.png')
    return sorted(path for path in Path('photos').rglob('*') if path.is_file())


def test_a_picture_an_array_and_a_list_give_what_the_file_gives(run, photos):
    predictor = Predictor(run, precision='float32')
    for path in photos:
        with Image.open(path) as picture:
            assert predictor(picture) == predictor(np.asarray(decode(path))) == predictor(path) != []
            assert path.stem == 'turned' or predictor(np.asarray(picture)) == predictor(path)
    first, second = predictor([photos[0], decode(photos[3])])
    assert [first[0].score, second[0].score] == pytest.approx([predictor(photos[n])[0].score for n in (0, 3)], abs=1e-4)
    arrays = first.arrays()
    assert arrays.named(predictor.classes) == first
    first.clear()
    assert (first.arrays().boxes.shape, predictor([])) == ((0, 4), [])


@pytest.mark.parametrize(
    'wrong', [np.zeros((3, 64, 64)), np.zeros(9), np.zeros((0, 5, 3)), np.array([['a']]), b'a', None]
)
def test_what_is_no_image_is_named(wrong, run):
    with pytest.raises(InputError, match='An image is'):
        Predictor(run)(wrong)


@pytest.mark.parametrize('format', FORMATS)
def test_pre_labels_read_back_as_the_same_boxes_on_the_same_pixels(format, run, photos):
    scores = sorted(own['score'] for record in predict(run, 'photos', 'all') for own in record['detections'])
    score = scores[len(scores) // 2]
    records, read = predict(run, 'photos', 'set', score, format=format), read_labelled('set', 'train')
    summary = inspect('set')
    assert (summary['images'], summary['format'], summary['problems']) == (5, format, [])
    by_pixels = {Image.open(read.path(n)).convert('RGB').tobytes(): read.boxes_of(n) for n in range(5)}
    for record in records:
        kept = [own for own in record['detections'] if own['score'] >= score]
        rows = by_pixels[decode(Path(record['image'])).tobytes()]
        assert [read.classes[label] for label in read.labels[rows]] == [own['class'] for own in kept]
        np.testing.assert_allclose(read.boxes[rows], np.reshape([own['box'] for own in kept], (-1, 4)), atol=0.02)
    assert 0 < len(read.boxes) < len(scores)


def test_pre_labels_are_replaced_until_someone_corrects_them(run, photos):
    for format in (*FORMATS, 'yolo'):
        assert main(['predict', str(run), 'photos', '--out', 'set', '--format', format, '--no-pictures']) == 0
        assert inspect('set')['format'] == format
    assert not Path('set/pictures').exists()
    assert {record['picture'] for record in json.loads(Path('set/predictions.json').read_bytes())} == {None}
    assert 'would replace the images' in fails('predict', run, 'set/images', '--out', 'set', '--format', 'yolo')
    assert 'would lie among' in fails('predict', run, 'photos', '--out', 'photos/set', '--format', 'yolo')

    corrected = write(Path('set/labels/turned.txt'), '0 0.5 0.5 0.1 0.1\n')
    for format in FORMATS:
        assert 'turned.txt has been changed' in fails('predict', run, 'photos', '--out', 'set', '--format', format)
    assert (corrected.read_text(), inspect('set')['images']) == ('0 0.5 0.5 0.1 0.1\n', 5)
