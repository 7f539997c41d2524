"""The comparisons with compiled mmcv run on the compiled stack, and the rest where its operators are absent."""

import mmcv.ops
import pytest
import torch
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss

from mmdet_da.upstream import operators

compiled = pytest.mark.skipif(not operators.is_compiled(), reason='needs compiled mmcv')
lite = pytest.mark.skipif(operators.is_compiled(), reason='mmcv is compiled')


def boxes(count):
    corners = torch.rand(count, 2) * 40 - 4
    return torch.cat([corners, corners + torch.rand(count, 2) * 30 + 1], 1)


def assert_same_with_gradients(ours, theirs, *tensors):
    results = [function(*tensors) for function in (ours, theirs)]
    weights, inputs = torch.randn_like(results[0]), [tensor for tensor in tensors if tensor.requires_grad]
    both = ((result, *torch.autograd.grad(result, inputs, weights)) for result in results)
    torch.testing.assert_close(*both, atol=1e-4, rtol=1e-4)


@compiled
def test_nothing_is_replaced_where_mmcv_is_compiled():
    assert mmcv.ops.roi_align is not operators.roi_align
    assert mmcv.ops.roi_align.__self__.__module__ == 'mmcv.ops.roi_align'


@compiled
@pytest.mark.parametrize('offset', [0, 1])
def test_nms(offset):
    candidates, scores = boxes(300), torch.rand(300)
    kept = operators.AbsentExtension.nms(candidates, scores, 0.4, offset)
    assert torch.equal(kept, mmcv.ops.nms(candidates, scores, 0.4, offset)[1])


@compiled
@pytest.mark.parametrize('settings', [((7, 7), 0.25, 0, 'avg', True), ((3, 5), 0.5, 2, 'avg', False)])
def test_roi_align(settings):
    features, rois = torch.randn(2, 3, 14, 12, requires_grad=True), torch.cat([torch.randint(2, (20, 1)), boxes(20)], 1)
    pair = (lambda f, r, own=own: own(f, r, *settings) for own in (operators.roi_align, mmcv.ops.roi_align))
    assert_same_with_gradients(*pair, features, rois)


@compiled
@pytest.mark.parametrize('name', ['deform_conv2d', 'modulated_deform_conv2d'])
def test_deformable_convolutions(name):
    shapes = [(2, 4, 9, 9), (2, 36, 5, 5), (2, 18, 5, 5), (6, 2, 3, 3), (6,)]
    tensors = [torch.randn(shape, requires_grad=True) for shape in shapes]
    tensors = tensors if name.startswith('modulated') else [tensors[place] for place in (0, 1, 3)]
    pair = (lambda *t, own=own: getattr(own, name)(*t, (2, 2), (1, 1), (1, 1), 2, 2) for own in (operators, mmcv.ops))
    assert_same_with_gradients(*pair, *tensors)


def test_focal_loss_equals_mmdets_own():
    """mmcv's exists only for CUDA."""
    labels = torch.tensor([0, 2, 3, 3, 1])
    targets = torch.nn.functional.one_hot(labels, 4)[:, :3]
    assert_same_with_gradients(
        lambda logits: operators.sigmoid_focal_loss(logits, labels, 1.5, 0.3, None, 'none'),
        lambda logits: py_sigmoid_focal_loss(logits, targets, None, 1.5, 0.3, 'none'),
        torch.randn(5, 3, requires_grad=True),
    )


@lite
def test_mmcvs_modules_run_on_the_served_operators():
    features = torch.rand(1, 2, 6, 6)
    for kind in (mmcv.ops.DeformConv2dPack, mmcv.ops.ModulatedDeformConv2dPack):
        layer = kind(2, 3, 3, padding=1, bias=False)
        gate = 0.5 if kind is mmcv.ops.ModulatedDeformConv2dPack else 1
        torch.testing.assert_close(
            layer(features), gate * torch.nn.functional.conv2d(features, layer.weight, padding=1)
        )
    torch.testing.assert_close(mmcv.ops.RoIAlign(6)(features, torch.tensor([[0.0, 0, 0, 6, 6]])), features)


@lite
def test_any_other_operator_names_itself_and_the_remedy():
    with pytest.raises(NotImplementedError, match=r"'softnms' needs compiled mmcv.*mim install"):
        mmcv.ops.soft_nms(boxes(3), torch.rand(3))
