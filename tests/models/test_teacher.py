"""The adapters at the tap ``image``, against calculations in float64."""

import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.runner.checkpoint import load_state_dict
from mmengine.structures import InstanceData
from PIL import Image
from scipy.special import log_softmax, softmax
from support import all_losses, batch, in_burn_in, narrow_config, narrow_model, save, train

from mmdet_da import InputError
from mmdet_da.apis import Predictor
from mmdet_da.apis.analysing import analyse
from mmdet_da.models import Batch, Geometry, Progress, Step
from mmdet_da.models.geometry import from_views
from mmdet_da.models.labellers.thresholds import ClassThresholds
from mmdet_da.models.recording import recording
from mmdet_da.models.views import ColourMatch, StrongView

AT_IMAGE = dict(tap='image', in_channels=3)
ZOOM_ONLY = dict(colour=0, hue=0, grey=0, blur=0, noise=0, mask=0)


def batches(model, data):
    ready = model.data_preprocessor(data, True)
    return {domain: Batch(images, ready['data_samples'][domain]) for domain, images in ready['inputs'].items()}


def test_the_average_follows_weights_and_buffers_and_hands_over():
    model = narrow_model('teacher', **{'model.adapters.teacher.memory': 4})
    teacher, keys = model.adapters.teacher, ['detector.rpn_head.rpn_cls.bias', 'detector.backbone.bn1.running_var']
    teacher.update(model, Progress(0, 200, 100))
    expected = {key: model.state_dict()[key].double().numpy().copy() for key in keys}
    for done, rate in ((10, 0.5), (99, 0.25), (100, 0.25)):
        for key in keys:
            moved = model.state_dict()[key].add_(torch.rand(len(expected[key])))
            expected[key] = (1 - rate) * expected[key] + rate * moved.double().numpy()
        model.detector.backbone.bn1.num_batches_tracked.fill_(done)
        teacher.update(model, Progress(done, 200, 100))
        for key in keys:
            np.testing.assert_allclose(teacher.model.state_dict()[key], expected[key], rtol=1e-6, atol=1e-7)
            assert torch.equal(model.state_dict()[key], teacher.model.state_dict()[key]) == (done == 100)
        assert teacher.model.detector.backbone.bn1.num_batches_tracked == done
    assert not any(part.training for part in model.train().adapters.teacher.model.modules())
    assert not any(weight.requires_grad for weight in teacher.model.parameters())


def found(*pairs):
    return InstanceData(
        labels=torch.tensor([label for label, _ in pairs], dtype=torch.long),
        scores=torch.tensor([score for _, score in pairs]),
    )


def test_each_class_keeps_as_many_boxes_as_the_source_has_within_the_bounds():
    thresholds = ClassThresholds(3, 0.2, 0.8)
    assert thresholds().tolist() == pytest.approx([0.8] * 3)
    sure, unsure, absent = [(0, 0.95), (0, 0.9), (0, 0.85)], [(1, 0.455), (1, 0.355), (1, 0.255)], [(2, 0.06)]
    thresholds.observe([found(*sure, *unsure, *absent)], [found((0, 1), (1, 1), (1, 1), (2, 1))])
    thresholds.update(rate=1)
    assert thresholds().tolist() == pytest.approx([0.8, 0.26, 0.2])
    assert thresholds.kept().tolist() == [3, 2, 0]


def test_a_collapse_is_noticed_and_so_is_the_recovery():
    thresholds, states = ClassThresholds(1, 0.2, 0.8), []
    for count in (4, 4, 0, 0, 0, 0, 4):
        thresholds.observe([found(*[(0, 0.9)] * count)], [found((0, 1))])
        thresholds.update(rate=0.5)
        states.append(bool(thresholds.collapsed()))
    assert states == [False] * 5 + [True, False]


def test_a_collapsed_teacher_teaches_nothing():
    model = narrow_model('teacher')
    for peak in (0, 5):
        model.adapters.teacher.thresholds.peak.fill_(peak)
        losses = all_losses(model, batch(1, 2))
        assert losses['teacher.collapsed'] == bool(peak)
        assert (losses['teacher.loss_cls'] == losses['teacher.loss_rpn_cls'] == 0) == bool(peak)


@pytest.mark.parametrize('zoom', [1, 0.5, 1.25])
def test_distillation_teaches_the_teachers_probabilities_and_no_background_on_pseudo_boxes(zoom):
    options = {'model.adapters.teacher.thresholds': (0, 0), 'model.adapters.view.zoom': (zoom, zoom)}
    model = narrow_model('teacher', **options, **{'model.detector.test_cfg.rcnn.max_per_img': 1})
    head, teacher = model.detector.roi_head, model.adapters.teacher.model.detector
    torch.nn.init.normal_(teacher.roi_head.bbox_head.fc_cls.weight, std=0.3)
    data, seen = batch(1, 2), {}
    weak = batches(model, copy.deepcopy(data))['target']
    for name, part in dict(loss=head.bbox_head.loss_cls, pooling=head.bbox_roi_extractor).items():
        part.register_forward_pre_hook(lambda _, args, name=name: seen.setdefault(name, args) and None)
    losses = all_losses(model, data)

    (logits, labels, *_), rois = seen['loss'], seen['pooling'][1].clone()
    corners = torch.tensor([Geometry.of(view).corner * 2 for view in model.last_step.samples['target']])
    assert corners.any() == (zoom > 1)
    rois[:, 1:] = (rois[:, 1:] + corners[rois[:, 0].long()]) / zoom
    verdicts = teacher.roi_head._bbox_forward(teacher.extract_feat(weak.images), rois)['cls_score']
    wanted, matched = softmax(verdicts.double().numpy(), axis=1), (labels < 2).numpy()
    assert 0 < matched.sum() < len(matched)
    wanted[matched, 2] = 0
    wanted /= wanted.sum(1, keepdims=True)
    expected = -(wanted * log_softmax(logits.detach().double().numpy(), axis=1)).sum(1).mean()
    assert losses['teacher.loss_cls'].item() == pytest.approx(expected, rel=1e-5)

    predicted = teacher.predict(weak.images, weak.samples, rescale=False)
    for taught, sample in zip(model.last_step.samples['target'], predicted, strict=True) if zoom <= 1 else ():
        torch.testing.assert_close(taught.gt_instances.bboxes, sample.pred_instances.bboxes * zoom)


def test_burn_in_looks_at_no_target_image():
    model = narrow_model('auto')
    in_burn_in(model)
    with recording(
        dict(teacher=model.adapters.teacher.model.detector.backbone, student=model.detector.backbone)
    ) as calls:
        losses = all_losses(model, batch(1, 3))
    assert (list(calls), len(calls['student'].inputs[0])) == (['student'], 1)
    assert not any('.' in name for name in losses)


@pytest.mark.parametrize(('predicts', 'role'), [(True, 'teacher'), (False, 'student')])
def test_a_prediction_names_its_model(predicts, role):
    model = narrow_model('teacher', **{'model.adapters.teacher.predicts': predicts}).eval()
    with recording(
        dict(teacher=model.adapters.teacher.model.detector.backbone, student=model.detector.backbone)
    ) as calls:
        assert model.test_step(batch(1, 0))[0].predicted_by == role
    assert list(calls) == [role]


def test_colour_match_gives_the_target_the_sources_moments_and_folds_into_a_stock_preprocessor():
    model, data = narrow_model('auto'), batch(2, 2)
    for place in (2, 3):
        data['inputs'][place] = data['inputs'][place] // torch.tensor([2, 4, 8])[:, None, None] + 30 * place
    match, pair = ColourMatch(**AT_IMAGE), batches(model, copy.deepcopy(data))
    match.start([pair])
    after = match.prepare(pair, Step())

    def moments(batch):
        cuts = [
            image[:, :h, :w].double().numpy() for image, (h, w) in zip(batch.images, batch.pixels.sizes, strict=True)
        ]
        return np.mean([(cut.mean((1, 2)), cut.std((1, 2))) for cut in cuts], axis=0)

    assert after['source'] is pair['source']
    np.testing.assert_allclose(moments(after['target']), moments(pair['source']), atol=1e-3)
    stock = dict(type='DetDataPreprocessor', mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375])
    detector = dict(data_preprocessor=dict(stock, bgr_to_rgb=True, pad_size_divisor=32))
    assert match.fold_into(detector)
    folded = MODELS.build(detector['data_preprocessor'])
    torch.testing.assert_close(
        folded({key: items[2:] for key, items in data.items()})['inputs'], after['target'].images, atol=1e-4, rtol=0
    )


def test_the_report_matches_the_colours_of_the_target_alone(domains):
    dim = save(Image.open(domains['target'].parent / 'images/00.png').point(lambda v: v // 4), Path('dim/0.png'))
    train('run', narrow_config('auto', 2, dict(source=domains['source'], target=dim.parent.absolute())))
    backend, contrasts = Predictor('run').backend, []
    backend.model.detector.backbone.register_forward_pre_hook(lambda _, args: contrasts.append(args[0].std()))
    analyse(backend)
    source, target, _ = contrasts
    assert 0.7 < source / target < 1.4


def test_a_blank_target_gets_a_finite_gain():
    model, data = narrow_model('auto'), batch()
    data['inputs'][1].fill_(7)
    match = ColourMatch(**AT_IMAGE)
    match.start([batches(model, data)])
    assert match.gain.tolist() == [10] * 3


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(zoom=st.floats(0.4, 3), seed=st.integers(0, 99))
def test_zoomed_boxes_stay_on_their_objects(zoom, seed):
    samples, images = batch(1, 0, boxes=1, seed=seed)['data_samples'], torch.zeros(1, 3, 64, 96)
    x1, y1, x2, y2 = samples[0].gt_instances.bboxes.round_()[0].int().tolist()
    images[..., y1:y2, x1:x2] = 1
    view = StrongView(**AT_IMAGE, **ZOOM_ONLY, zoom=(zoom, zoom))
    torch.manual_seed(seed)
    seen = view.prepare({'source': Batch(images, samples)}, Step())['source']
    assert seen.samples[0].img_shape == (int(64 * min(zoom, 1)), int(96 * min(zoom, 1)))
    rows, columns = (seen.images[0, 0] > 0.5).nonzero().T
    if len(boxes := seen.samples[0].gt_instances.bboxes):
        painted = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        np.testing.assert_allclose(boxes[0], painted, atol=1)
    assert len(rows) / ((x2 - x1) * (y2 - y1) * zoom**2) > 0.18 if len(boxes) else len(rows) < 0.22 * (25 * zoom) ** 2
    assert samples[0].gt_instances.bboxes[0].tolist() == [x1, y1, x2, y2]


def distorted(images, **option):
    """A batch of equal images, (N, 3, 64, 96), under one kind of distortion alone."""
    view = StrongView(**AT_IMAGE, **ZOOM_ONLY | option, zoom=(1, 1))
    samples = batch(len(images), 0, sizes=((64, 96),))['data_samples']
    return view.prepare({'source': Batch(images, samples)}, Step())['source'].images.double()


def test_colour_hue_grey_blur_and_noise_each_do_what_they_say():
    images = torch.randn(1, 3, 64, 96).expand(200, -1, -1, -1)
    plain = images.double()
    torch.testing.assert_close(distorted(images), plain, atol=1e-5, rtol=0)

    recoloured = distorted(images, colour=0.4)
    gains, shifts = recoloured.std((1, 2, 3)) / plain.std(), recoloured.mean((1, 2, 3))
    assert (gains.min() < 0.7, gains.max() > 1.3, 0.3 < shifts.abs().max() < 0.65) == (True, True, True)

    turned = distorted(images, hue=0.1)
    torch.testing.assert_close(turned.mean(1), plain.mean(1), atol=1e-5, rtol=0)
    before, after = (own - own.mean((2, 3), keepdim=True) for own in (plain, turned))
    cosines = torch.cosine_similarity(*((own - own.mean(1, keepdim=True)).flatten(1) for own in (before, after)))
    assert cosines.min().item() == pytest.approx(np.cos(0.2 * np.pi), abs=0.02)

    assert 40 < (distorted(images, grey=0.3).std(1).std((1, 2)) < 1e-4).sum() < 80

    # A Gaussian of deviation s leaves white noise 1 / (2 s √π) of its own.
    left = distorted(images, blur=1.5)[..., 4:-4, 4:-4].std((1, 2, 3))
    assert left.min().item() == pytest.approx(1 / (3 * np.sqrt(np.pi)), rel=0.1)
    assert 70 < (left > 0.98).sum() < 145

    added = (distorted(images, noise=0.1) - plain).std((1, 2, 3))
    assert added.max().item() == pytest.approx(0.1, rel=0.06)
    assert 75 < (added > 1e-4).sum() < 125


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.sampled_from([-2, -1, 0.5, 3]), st.integers(-50, 50)), min_size=4, max_size=4))
def test_boxes_come_back_from_a_view_of_a_view(axes):
    first, second = (Geometry(*zip(*pair, strict=True)) for pair in (axes[:2], axes[2:]))
    boxes = torch.tensor([[3.0, 5, 20, 11]])
    seen = second.to_view(first.to_view(boxes))
    assert (seen[:, :2] < seen[:, 2:]).all()
    view = DetDataSample(metainfo=dict(geometry=first.then(second)))
    torch.testing.assert_close(from_views(torch.cat([torch.zeros(1, 1), seen], 1), [view])[:, 1:], boxes)


def test_padding_stays_blank_and_does_not_reach_the_view():
    source, views = batches(narrow_model('teacher'), batch(3, 0))['source'], []
    for fill in (0, 1e3):
        torch.manual_seed(1)
        filled = Batch(torch.where(source.pixels.valid, source.images, fill), source.samples)
        views.append(StrongView(**AT_IMAGE).prepare({'source': filled}, Step())['source'])
    torch.testing.assert_close(views[0].images, views[1].images)
    assert torch.equal(views[0].images, views[0].pixels.masked())


def test_masking_blanks_its_share_of_whole_cells_in_half_of_the_images():
    view = StrongView(**AT_IMAGE, **dict(ZOOM_ONLY, mask=0.5), zoom=(1, 1), cells=12)
    source = batches(narrow_model('teacher'), batch(60, 0, sizes=((64, 96),)))['source']
    changed = (view.prepare({'source': source}, Step())['source'].images - source.images).abs().amax(1) > 1e-4
    cells = changed.view(60, 8, 8, 12, 8).float().mean((2, 4))
    assert set(cells.flatten().tolist()) == {0, 1}
    masked = cells[cells.flatten(1).any(1)]
    assert 20 < len(masked) < 40
    assert masked.mean() == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        ({'teacher.thresholds': (0.9, 0.5)}, 'a lower and an upper score'),
        ({'teacher.memory': 0}, 'memory'),
        ({'teacher.tap': 'block4'}, 'cannot work at the tap'),
        ({'view.zoom': (0, 1)}, 'zoom'),
        ({'second': dict(type='MovingAverage', tap='image')}, 'one moving average'),
    ],
)
def test_impossible_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        narrow_model('teacher', **{f'model.adapters.{key}': value for key, value in options.items()})


def test_a_stock_checkpoint_fills_the_teacher_too_and_a_new_run_forgets_the_old_target():
    model, stock = narrow_model('teacher'), narrow_model('source-only').detector.state_dict()
    load_state_dict(model, stock)
    torch.testing.assert_close(model.deploy()[0].detector.state_dict(), stock)
    model.adapters.teacher.thresholds.peak.fill_(5)
    assert model.adapters.teacher.thresholds.collapsed()
    model.start(list)
    assert not model.adapters.teacher.thresholds.collapsed()
