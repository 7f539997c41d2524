"""``export --format onnx``."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from support import CLASSES, NARROW, fails, narrow_config, scenes, train, write

from mmdet_da.apis import Predictor, adapt, evaluate, export, predict, recipe
from mmdet_da.apis.surveying import set_image_size
from mmdet_da.config_tree import nodes
from mmdet_da.deployment import graph, onnx_model, operators
from mmdet_da.errors import InputError
from mmdet_da.upstream.onnx_export import trace
from mmdet_da_cli import main

onnx, onnxruntime = pytest.importorskip('onnx'), pytest.importorskip('onnxruntime')
pytestmark = pytest.mark.xdist_group('onnx')


@pytest.fixture(scope='module')
def run(domains, tmp_path_factory):
    folder = tmp_path_factory.mktemp('onnx') / 'run'
    settings = dict(preset='tiny', iters=2, aliases={'car': 'a "car": é'}, image_size=96, cfg_options=NARROW)
    adapt(domains['source'], domains['target'], folder, **settings)
    export(folder, folder.with_name('onnx'), 'onnx')
    return folder


def assert_same_detections(run, exported):
    """On sizes that the export was neither traced nor checked with."""
    reference, session = Predictor(run, precision='float32', tiles='off'), Predictor(exported, tiles='off')
    for (_, picture, _), size in zip(scenes(4), [(96, 96), (33, 700), (1001, 517), (5, 3)], strict=True):
        expected, found = (own(picture.resize(size)).arrays() for own in (reference, session))
        assert len(expected) > 0
        np.testing.assert_allclose(found.scores[:5], expected.scores[:5], atol=1e-4)
        assert onnx_model.agree(found, expected)


@pytest.mark.parametrize('method', ['ssa-da', 'htcn', 'auto@vit-small', 'ssa-da@vit-small'])
def test_a_method_predicts_as_in_pytorch(method, domains):
    train('run', narrow_config(method, 1, dict(domains, test=None), survey=None))
    weights = torch.load('run/iter_1.pth')
    for key, value in weights['state_dict'].items():  # a new gate is the same everywhere
        if key.endswith('gate.weight'):
            value.normal_(0, 0.3)
    torch.save(weights, 'run/iter_1.pth')
    export('run', 'onnx', 'onnx')
    assert_same_detections('run', 'onnx')


@pytest.mark.parametrize('preset', ['standard', 'vgg16'])
def test_the_other_presets(preset, domains):
    narrow = {'model.detector.roi_head.bbox_head.fc_out_channels': 32, 'model.detector.test_cfg.rpn.max_per_img': 30}
    cfg = recipe.compose(preset, 'source-only', CLASSES, None, 1, 0)
    recipe.drop_pretraining(cfg.model)
    cfg.merge_from_dict(narrow)
    recipe.set_data(cfg, dict(path=str(domains['source']), classes=CLASSES), dict(path=str(domains['target'])), None, 0)
    set_image_size(cfg, 150)
    for node in nodes(cfg._cfg_dict):
        if node.get('type') == 'Resize':
            node['scale'] = (150, 70)
    train('run', cfg)
    export('run', 'onnx', 'onnx')
    assert_same_detections('run', 'onnx')


def test_the_file_stands_alone(run):
    model = onnx.load(run.with_name('onnx') / 'model.onnx')
    onnx.checker.check_model(model)
    assert {node.domain for node in model.graph.node} == {''}
    session = onnxruntime.InferenceSession(model.SerializeToString())
    assert [(own.name, own.type, own.shape) for own in session.get_inputs()] == [
        ('image', 'tensor(uint8)', ['height', 'width', 3])
    ]
    assert [(own.name, own.shape[1:]) for own in session.get_outputs()] == [
        ('boxes', [4]),
        ('scores', []),
        ('labels', []),
    ]
    metadata = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    assert (metadata['classes'], metadata['threshold']) == (['a "car": é', 'person'], Predictor(run).threshold)


def test_an_image_with_nothing_in_it_gives_empty_arrays(run):
    export(run, 'mmdet')
    config = Path('mmdet/config.py')
    config.write_text(config.read_text().replace('score_thr=0.05', 'score_thr=0.99'))
    export('mmdet', 'onnx', 'onnx')
    found = onnxruntime.InferenceSession('onnx/model.onnx').run(None, dict(image=np.zeros((1, 1, 3), np.uint8)))
    assert [own.shape for own in found] == [(0, 4), (0,), (0,)]


def test_predict_and_evaluate_take_it(run, domains):
    exported, images = run.with_name('onnx'), domains['test'].parent / 'images'
    assert_same_detections(run, exported / 'model.onnx')
    expected, found = (evaluate(own, domains['test'], precision='float32') for own in (run, exported))
    assert (found['threshold'], found['per_class']) == (expected['threshold'], pytest.approx(expected['per_class']))
    assert len(predict(exported, images, 'out')) == len(list(Path('out/pictures').iterdir())) == 6
    assert 'can only predict' in fails('export', exported, '--out', 'again')
    assert 'float32 on the CPU' in fails('predict', exported, images, '--out', 'out', '--precision', 'bfloat16')
    assert 'is damaged' in fails('evaluate', write(Path('model.onnx'), 'text'), domains['test'])


def test_it_replaces_only_its_own_file(run):
    for _ in range(2):
        assert main(['export', str(run), '--out', 'onnx', '--format', 'onnx']) == 0
    theirs = write(Path('theirs/model.onnx'), 'theirs')
    assert 'would be overwritten' in fails('export', run, '--out', 'theirs', '--format', 'onnx')
    assert theirs.read_text() == 'theirs'


@pytest.mark.parametrize('mistake', [lambda image: image.flip(2), lambda image: image * 0.8])
def test_a_graph_that_disagrees_is_not_written(mistake, run, monkeypatch):
    monkeypatch.setattr(graph, 'resize', lambda image, size: mistake(operators.resize(image, size)))
    with pytest.raises(InputError, match='disagree on a wide image'):
        export(run, 'onnx', 'onnx')
    assert not Path('onnx').exists()


@pytest.mark.parametrize(
    ('change', 'reason'),
    [
        (("type='nms'", "type='soft_nms'"), 'no standard operator for its soft_nms'),
        (('keep_ratio=True', "keep_ratio=True, interpolation='area'"), 'pipeline does more'),
    ],
)
def test_a_refusal_has_its_reason(change, reason, run):
    export(run, 'mmdet')
    write(Path('mmdet/config.py'), Path('mmdet/config.py').read_text().replace(*change))
    assert reason in fails('export', 'mmdet', '--out', 'onnx', '--format', 'onnx')


def test_resizing_is_opencvs():
    class Resize(torch.nn.Module):
        forward = staticmethod(operators.resize)

    inputs = dict(image=torch.zeros(7, 9, 3, dtype=torch.uint8), size=torch.tensor([4, 5]))
    session = onnxruntime.InferenceSession(trace(Resize(), inputs, ['resized'], dict(image=[0, 1]), 0))
    rng = np.random.default_rng(0)
    for before, after in rng.integers(1, 200, (40, 2, 2)):
        image = rng.integers(0, 256, (*before, 3), dtype=np.uint8)
        errors = abs(session.run(None, dict(image=image, size=after))[0] - cv2.resize(image, after[::-1].tolist()))
        assert (errors.max() <= 1, errors.mean() < 0.05) == (True, True)
