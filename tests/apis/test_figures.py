"""``mmdet-da figure``."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import NARROW, fails, save, write

from mmdet_da.apis import Predictor, adapt, export, figure, figures
from mmdet_da_cli import main

pytestmark = pytest.mark.xdist_group('figures')


@pytest.fixture(scope='module')
def runs(domains, tmp_path_factory):
    """The target is dark, and the test set looks like the source."""
    root = tmp_path_factory.mktemp('figures')
    for path in domains['target'].parent.glob('images/*'):
        save(Image.open(path).point(lambda value: value // 4), root / 'dark' / path.name)
    for method in ('source-only', 'ssa-da'):
        settings = dict(test=domains['test'], method=method, preset='tiny', iters=1, image_size=96, cfg_options=NARROW)
        adapt(domains['source'], root / 'dark', root / method, aliases={'car': '$car$'}, **settings)
    return [root / 'source-only', root / 'ssa-da']


def panels(name):
    return json.loads(Path(name).read_text())['panels']


def test_tsne_of_images_at_a_tap(runs):
    assert main(['figure', 'tsne', *map(str, runs), '--out', 'f/tsne.pdf', '--tap', 'stem']) == 0
    assert Path('f/tsne.pdf').read_bytes().startswith(b'%PDF')
    first, second = panels('f/tsne.json')
    assert [(own['title'], own['distance']) for own in (first, second)] == [('source-only', 2), ('ssa-da', 2)]
    assert Counter(own['domain'] for own in first['points']) == dict(source=6, target=6)
    assert [own['image'] for own in first['points']] == [own['image'] for own in second['points']]
    figure('tsne', runs[0], 'f/tsne.pdf', tap='neck1', count=4)
    assert len(panels('f/tsne.json')[0]['points']) == 8


def test_objects_are_pooled_at_their_boxes_and_named_by_class(runs, monkeypatch):
    monkeypatch.setattr(figures, 'plane', lambda features: np.linalg.svd(features - features.mean(0))[0][:, :2])
    figure('tsne', runs[0], 'objects.svg', tap='stem', objects=True)
    points = panels('objects.json')[0]['points']
    sides = Counter((own['domain'], own['class'], (own['x'] > 0) == (points[0]['x'] > 0)) for own in points)
    assert sides == {
        (domain, name, name == '$car$'): 6 for domain in ('source', 'target') for name in ('$car$', 'person')
    }
    assert '>$car$' in Path('objects.svg').read_text()


def test_mixed_features_lie_nearer_to_the_target_than_the_sources_do(runs, monkeypatch):
    seen, plane = [], figures.plane
    monkeypatch.setattr(figures, 'plane', lambda features: seen.append(features) or plane(features))
    figure('statistics', runs[0], 'statistics.svg', tap='stem')
    statistics, _ = panels('statistics.json')
    assert [own['domain'] for own in statistics['points']] == ['source', 'mixed', 'target'] * 6
    source, mixed, target = (seen[1][start::3].mean(0) for start in range(3))
    assert np.linalg.norm(mixed - target) < 0.7 * np.linalg.norm(source - target)
    np.testing.assert_array_equal(seen[0][:, : seen[1].shape[1]], seen[1])


def test_detections_and_attention_on_chosen_images(runs, domains):
    images = sorted(domains['test'].parent.glob('images/0[01].png'))
    export(runs[1], 'export')
    figure('detections', [runs[0], 'export'], 'found.svg', images=images)
    assert Path('found.svg').read_text().count('<image') == 2 * 4
    *_, last = panels('found.json')
    predictor = Predictor('export')
    assert [own['box'] for own in last['detections']] == [
        own.box for own in predictor(images[1]) if own.score >= predictor.threshold
    ]
    assert {name: np.shape(own) for name, own in last['maps'].items()} == dict(attention4=(12, 10), attention5=(6, 5))
    assert 'not an export' in fails('figure', 'tsne', 'export', '--out', 'tsne.pdf')


def test_mistakes_are_named_and_nothing_of_the_users_is_replaced(runs):
    for options, message in (
        (['--out', 'a.png'], '.pdf or .svg'),
        (['--out', 'a.pdf', '--tap', 'hihg'], "Did you mean 'high'"),
        (['--out', 'a.pdf', '--tap', 'roi'], 'give --objects'),
        (['--out', 'a.pdf', '--count', 2], 'too few'),
        (['--out', 'a.pdf', '--images', 'a.png'], 'no other figure'),
        (['--out', write(Path('b.pdf'), 'theirs')], 'would be overwritten'),
        (['--out', write(Path('c.json'), '{}').with_suffix('.svg')], 'would be overwritten'),
    ):
        assert message in fails('figure', 'tsne', runs[0], *options)
    assert sorted(path.name for path in Path().iterdir()) == ['b.pdf', 'c.json']
