"""The quicker layers against the stock ones in float64."""

import copy

import torch
import torchvision
from hypothesis import given, settings
from hypothesis import strategies as st
from mmcv.ops import RoIAlign
from mmdet.models.dense_heads import RPNHead
from mmdet.models.task_modules import MaxIoUAssigner
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData

from mmdet_da.engine.acceleration import accelerate, computing_in, linear
from mmdet_da.engine.acceleration.assigner import UnsynchronisedAssigner
from mmdet_da.engine.acceleration.proposals import BestFirstRPNHead
from mmdet_da.engine.acceleration.roi_align import SparseRoIAlign

corner, extent = st.integers(-160, 400).map(lambda n: n / 3.1), st.integers(0, 400).map(lambda n: n / 3.1)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    boxes=st.lists(st.tuples(st.integers(0, 1), corner, corner, extent, extent), max_size=6),
    size=st.tuples(st.integers(1, 20), st.integers(1, 20)),
    ratio=st.sampled_from([0, 2]),
)
def test_sparse_roi_align_equals_torchvisions(boxes, size, ratio):
    rois = torch.tensor([(n, x, y, x + w, y + h) for n, x, y, w, h in boxes], dtype=torch.float64).view(-1, 5)
    features = torch.randn(2, 3, *size, dtype=torch.float64, requires_grad=True)
    pooled = SparseRoIAlign(RoIAlign((3, 4), 0.25, ratio))(features, rois)
    expected = torchvision.ops.roi_align(features, rois, (3, 4), 0.25, ratio, aligned=True)
    torch.testing.assert_close(pooled, expected)
    weights = torch.randn_like(expected)
    torch.testing.assert_close(*(torch.autograd.grad(values, features, weights) for values in (pooled, expected)))


def test_sliced_linear_has_the_gradients_of_a_plain_one(monkeypatch):
    monkeypatch.setattr(linear, '_SLICE', 1)
    monkeypatch.setattr(linear.SlicedLinear, 'worthwhile', 0)
    tuned, inputs, weights = torch.nn.Sequential(torch.nn.Linear(40, 150)), torch.randn(5, 40), torch.randn(5, 150)
    plain, results = copy.deepcopy(tuned).double(), []
    accelerate(tuned, 'bfloat16')
    assert isinstance(tuned[0], linear.SlicedLinear)
    for model, precision in ((tuned, 'bfloat16'), (plain, 'float32')):
        given = inputs.to(model[0].weight).requires_grad_()
        with computing_in(precision, model):
            outputs = model(given)
        results.append([outputs, *torch.autograd.grad(outputs, [given, *model.parameters()], weights.to(outputs))])
    for ours, exact in zip(*results, strict=True):
        assert (ours - exact).norm() < 0.01 * exact.norm()


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(boxes=st.integers(0, 5), anchors=st.integers(0, 30), low_quality=st.booleans(), seed=st.integers(0, 999))
def test_the_assigner_equals_mmdets_ties_and_ignored_anchors_included(boxes, anchors, low_quality, seed):
    generator = torch.Generator().manual_seed(seed)
    overlaps = torch.randint(11, (boxes, anchors), generator=generator) / 10 * torch.rand(boxes, 1, generator=generator)
    overlaps[:, :2] = -1
    ours, theirs = (
        kind(0.7, 0.3, 0.3, match_low_quality=low_quality).assign_wrt_overlaps(overlaps, torch.arange(boxes) + 7)
        for kind in (UnsynchronisedAssigner, MaxIoUAssigner)
    )
    for name in ('gt_inds', 'labels', 'max_overlaps'):
        torch.testing.assert_close(getattr(ours, name), getattr(theirs, name))


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(boxes=st.integers(0, 300), wanted=st.integers(1, 40), spread=st.integers(1, 30), seed=st.integers(0, 999))
def test_best_first_proposals_equal_mmdets_however_crowded(boxes, wanted, spread, seed):
    torch.manual_seed(seed)
    corners = torch.randint(spread, (boxes, 2)).float()
    found = InstanceData(
        bboxes=torch.cat([corners, corners + 17], 1), scores=torch.rand(boxes), level_ids=torch.randint(2, (boxes,))
    )
    cfg = ConfigDict(max_per_img=wanted, nms=dict(type='nms', iou_threshold=0.7))
    ours, theirs = (kind(4)._bbox_post_process(found.clone(), cfg) for kind in (BestFirstRPNHead, RPNHead))
    assert torch.equal(ours.bboxes, theirs.bboxes)
