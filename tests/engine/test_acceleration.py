import copy

import pytest
import torch
from mmengine.optim import build_optim_wrapper
from support import METHODS, all_losses, batch, narrow_config, narrow_model

from mmdet_da.engine.acceleration import best_precision
from mmdet_da.models.recording import recording


def wrap(model, **options):
    return build_optim_wrapper(model, dict(narrow_config('ssa-da').optim_wrapper, **options))


def step(model, wrapper, data):
    torch.manual_seed(0)
    with wrapper.optim_context(model):
        total, terms = model.parse_losses(all_losses(model, data))
    wrapper.update_params(total)
    return terms


@pytest.mark.parametrize('method', METHODS)
def test_bfloat16_gives_float32_losses_close_to_plain_ones(method):
    plain = narrow_model(method)
    plain.adapters.eval()  # dropout's masks follow the memory layout
    tuned = copy.deepcopy(plain)
    expected = step(plain, wrap(plain, tuned=False), batch(2, 2))
    terms = step(tuned, wrap(tuned, precision='bfloat16'), batch(2, 2))
    assert {value.dtype for value in terms.values()} == {torch.float32}
    assert terms['loss'].item() == pytest.approx(expected['loss'].item(), rel=0.1)
    assert all(parameter.isfinite().all() for parameter in tuned.parameters())


@pytest.mark.parametrize('aligned', [True, False])
def test_boxes_are_never_rounded_to_half_precision(aligned):
    """mmcv's own operator stays where it is not ``aligned``, and needs NCHW."""
    model = narrow_model('ssa-da', **{'model.detector.roi_head.bbox_roi_extractor.roi_layer.aligned': aligned})
    wrapper, pooled = wrap(model, precision='bfloat16'), []
    for layer in model.detector.roi_head.bbox_roi_extractor.roi_layers:
        layer.register_forward_pre_hook(lambda _, args: pooled.append(args))
    with recording(dict(backbone=model.detector.backbone)) as seen:
        step(model, wrapper, batch())
    assert seen['backbone'].output[0].dtype == torch.bfloat16
    assert pooled
    for features, rois in pooled:
        assert features.dtype == rois.dtype == torch.float32
        assert aligned or features.is_contiguous()


def test_bfloat16_gradients_are_right_on_a_map_one_position_wide():
    layer, column = torch.nn.Conv2d(32, 32, 3, stride=2, padding=1), torch.rand(4, 32, 3, 1)
    (expected,) = torch.autograd.grad(layer(column).sum(), layer.weight)
    with wrap(layer, precision='bfloat16').optim_context(layer):
        total = layer(column).sum()
    torch.testing.assert_close(torch.autograd.grad(total, layer.weight)[0], expected, atol=0.05, rtol=0.02)


def test_one_setting_turns_the_tuned_path_off():
    model = narrow_model('ssa-da')
    wrapper = wrap(model, tuned=False)
    assert wrapper.precision == 'float32'
    assert not wrapper.optimizer.defaults['fused']
    assert all(parameter.is_contiguous() for parameter in model.parameters())


@pytest.mark.parametrize(('width', 'channels_last'), [(8, False), (16, True)])
def test_tuned_float32_takes_the_plain_steps(width, channels_last):
    widths = {'backbone.base_channels': width, 'neck.in_channels': [2 * width, 4 * width, 8 * width]}
    plain = narrow_model('ssa-da', **{f'model.detector.{key}': value for key, value in widths.items()})
    tuned, sgd = copy.deepcopy(plain), dict(type='SGD', lr=0.01, momentum=0.9)
    for model, options in ((plain, dict(tuned=False)), (tuned, dict(precision='float32'))):
        wrapper = wrap(model, optimizer=sgd, **options)
        for seed in range(2):
            step(model, wrapper, batch(seed=seed))
    assert sorted(group['lr'] for group in wrapper.optimizer.param_groups) == pytest.approx([0.001, 0.01])
    assert tuned.detector.backbone.layer1[0].conv1.weight.is_contiguous() != channels_last
    torch.testing.assert_close(tuned.state_dict(), plain.state_dict(), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(('major', 'expected'), [(6, 'float32'), (7, 'float16'), (8, 'bfloat16'), (9, 'bfloat16')])
def test_precision_follows_the_gpu(major, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, 'get_device_capability', lambda device: (major, 0))
    assert best_precision(torch.device('cuda')) == expected
