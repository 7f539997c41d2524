import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from support import METHODS, all_losses, batch, method_adapters, narrow_config, narrow_model, padded, whole

from mmdet_da import InputError
from mmdet_da.engine.hooks import StyleStatisticsHook
from mmdet_da.models import Step
from mmdet_da.models.layers import DAdaIN, restyle
from mmdet_da.models.necks import LocalContentAlignment
from models import by_hand


def image(height, width, scale=1.0):
    return torch.randn(3, height, width, dtype=torch.float64) * scale + scale


def test_equations_1_to_3_with_kappas_drawn_per_image():
    sources, style = [image(5, 6), image(4, 7)], image(3, 3, scale=3)
    layer, step = DAdaIN(tap='mid', in_channels=3, blend=0.7), Step()
    layer.visit(dict(target=padded(style)), step)
    torch.manual_seed(1)
    mixed = layer.visit(dict(source=padded(*sources)), step)['mixed'].values
    torch.manual_seed(1)
    kappas = (1 + torch.randn(2, 2)).T.numpy()

    mu_t, sigma_t = by_hand.moments(style.numpy())
    for f, (k1, k2), result in zip((f.numpy() for f in sources), kappas, mixed, strict=True):
        mu_s, sigma_s = by_hand.moments(f)
        adain = k1 * sigma_t / sigma_s * f + (1 - k1 * sigma_t / sigma_s) * mu_s + k2 * (mu_t - mu_s)
        np.testing.assert_allclose(result[:, : f.shape[1], : f.shape[2]], 0.7 * adain + 0.3 * f, atol=1e-6)
    plain = restyle(padded(sources[0]), padded(style))
    torch.testing.assert_close(plain.moments(), padded(style).moments(), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ('similarity', 'consistency'),
    [('exp', 'smooth_l1'), ('smooth_l1', 'smooth_l1'), ('exp', 'l2')],
    ids=['GSA', 'A', 'B'],
)
def test_equations_4_and_5(similarity, consistency):
    model, hook = narrow_model('source-only'), StyleStatisticsHook(similarity, consistency, loss_weight=0.25)
    hook.attach(model)
    f = {name: image(4, 5 + place, scale=1 + place) for place, name in enumerate(['s1', 't1', 's2', 'm2', 't2'])}
    step = Step()
    step.maps[model.adapters['style_similarity']].update(dict(source=padded(f['s1']), target=padded(f['t1'])))
    step.maps[model.adapters['style_consistency']].update(
        dict(source=padded(f['s2']), mixed=padded(f['m2']), target=padded(f['t2']))
    )
    losses = hook.losses(model, step)

    low, high = (
        np.subtract(*(by_hand.moments(f[name].numpy()) for name in pair)) for pair in (('s1', 't1'), ('m2', 't2'))
    )
    eq4 = (
        2 - sum(np.exp(-abs(v)).mean() for v in low)
        if similarity == 'exp'
        else sum(by_hand.smooth_l1(v).mean() for v in low)
    )
    eq5 = sum((v**2 if consistency == 'l2' else by_hand.smooth_l1(v)).mean() for v in high)
    assert losses['style_similarity.loss'].item() == pytest.approx(0.25 * eq4)
    assert losses['style_consistency.loss'].item() == pytest.approx(0.25 * eq5)


@pytest.mark.parametrize('variant', [None, 'B', 'C'])
def test_equations_6_and_7(variant):
    mixed, source = ([image(9, 10, scale), image(8, 8, scale)] for scale in (2, 1))
    # Boxes of 7×7 positions, so that RoIAlign's bins are the positions themselves.
    cells = [(0, 0, 1), (0, 3, 2), (1, 1, 0)]
    rois = torch.tensor([[n, 4 * x, 4 * y, 4 * (x + 7), 4 * (y + 7)] for n, x, y in cells], dtype=torch.float32)
    adapter = LocalContentAlignment(tap='high', in_channels=3, variant=variant)
    loss = adapter.cycle_loss(padded(*mixed, stride=4), padded(*source, stride=4), rois)

    expected = 0
    for n, x, y in cells:
        m, s = mixed[n].numpy(), source[n].numpy()
        (mu_m, sigma_m), (mu_s, sigma_s) = by_hand.moments(m), by_hand.moments(s)
        difference = sigma_s * (m - mu_m) / sigma_m + mu_s - s
        expected += by_hand.smooth_l1(difference / sigma_s if variant == 'C' else difference)[
            :, y : y + 7, x : x + 7
        ].mean()
    assert loss.item() == pytest.approx(expected / 2)


@pytest.mark.parametrize('variant', [None, 'A', 'B', 'C'])
def test_content_loss_is_not_zero_and_trains_the_trunk(variant):
    model = narrow_model(
        'swda-dadain', **{'model.adapters': dict(content=dict(variant=variant), dadain=dict(spread=0, share=1))}
    )
    data = batch(sizes=((128, 128),))
    data['inputs'][1] //= 4
    loss = all_losses(model, data)['content.loss']
    loss.backward()
    assert loss > 1e-7
    for stage in (1, 2, 3, 4):
        assert model.detector.backbone.get_submodule(f'layer{stage}.0.conv1').weight.grad.any()


def test_only_variant_a_has_a_content_loss_without_boxes():
    models = (
        narrow_model('swda-dadain', **{'model.adapters.content.variant': variant, 'model.adapters.dadain.share': 1})
        for variant in (None, 'A')
    )
    in_boxes, in_proposals = (all_losses(model, batch(boxes=0))['content.loss'] for model in models)
    assert in_boxes == 0 < in_proposals


def test_detection_trains_on_the_mixed_feature_which_discriminators_see_as_target():
    published = dict(method_adapters('htcn-dadain')['dadain'], _delete_=True)
    model = narrow_model('htcn-dadain', **{'model.adapters.dadain': published})
    losses = all_losses(model, batch())
    step = model.last_step
    assert set(step.rois) == set(step.maps[model.adapters['weak']]) == {'source', 'mixed', 'target'}
    assert 'strong.acc_mixed' not in losses
    (gradient,) = torch.autograd.grad(losses['loss_cls'], step.maps[model.adapters['dadain']]['target'].values)
    assert gradient.any()

    weak = model.adapters['weak'].eval()
    d = {domain: weak.logits(feature).sigmoid().item() for domain, feature in step.maps[weak].items()}
    assert weak.loss(step)['loss'].item() == pytest.approx(
        -by_hand.focal_game([d['source']], [d['target'], d['mixed']], weak.gamma)
    )


def test_under_adamw_half_are_restyled_at_the_stem_and_count_as_source():
    model = narrow_model('swda-dadain')
    losses, step = all_losses(model, batch(4, 1)), model.last_step
    style = step.maps[model.adapters['dadain']]['target']
    assert (style.stride, 'strong.acc_mixed' in losses) == (2, True)
    weak = model.adapters['weak'].eval()
    seen = step.maps[weak]
    assert (seen['mixed'].values - seen['source'].values).abs().flatten(1).amax(1).gt(1e-4).sum() == 2
    d = {domain: weak.logits(feature).sigmoid().tolist() for domain, feature in seen.items()}
    expected = -by_hand.focal_game(d['source'] + d['mixed'], d['target'], weak.gamma)
    assert weak.loss(step)['loss'].item() == pytest.approx(expected, rel=1e-5)


def test_a_single_image_is_restyled_at_the_chance_of_the_share():
    layer, step, source = DAdaIN(tap='stem', in_channels=3, share=0.25), Step(), padded(image(2, 2))
    layer.visit(dict(target=padded(image(2, 2, scale=3))), step)
    results = [layer.visit(dict(source=source), step)['mixed'].values for _ in range(200)]
    assert 35 < sum(not torch.equal(result, source.values) for result in results) < 65


@pytest.mark.parametrize('method', METHODS[:4])
def test_it_plugs_into_any_method_and_leaves_predictions_alone(method):
    plug_in = {f'model.adapters.{name}': method_adapters('swda-dadain')[name] for name in ('dadain', 'content')}
    with_it, without = narrow_model(method, **plug_in), narrow_model(method)
    total, _ = with_it.parse_losses(all_losses(with_it, batch(2, 1)))
    assert total.isfinite()
    without.load_state_dict(with_it.state_dict())
    first, second = (model.eval().test_step(batch(1, 0))[0].pred_instances for model in (with_it, without))
    assert len(first)
    assert torch.equal(first.bboxes, second.bboxes)
    assert torch.equal(first.scores, second.scores)


def test_content_alignment_needs_dadain_below_it():
    with pytest.raises(InputError, match='add a DAdaIN'):
        MODELS.build(narrow_config('swda-dadain', **{'model.adapters.dadain': None}).model)
    with pytest.raises(InputError, match='must lie above'):
        all_losses(
            narrow_model('swda-dadain', **{'model.adapters.content.tap': 'low', 'model.adapters.dadain.tap': 'mid'}),
            batch(),
        )


def test_a_dead_channel_has_a_finite_gradient():
    values = torch.zeros(1, 2, 3, 3, requires_grad=True)
    restyle(whole(values), whole(torch.rand(1, 2, 3, 3))).values.square().sum().backward()
    assert values.grad.isfinite().all()
