"""Crowded images are predicted whole, and ignored regions are not taught as background."""

import pytest
import torch
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from support import CLASSES, all_losses, batch, narrow_model

from mmdet_da.apis import fitness, recipe
from mmdet_da.apis.configs import stock_config


def sure_of_everything(**options):
    model = narrow_model('teacher', **{'model.detector.test_cfg.rpn.max_per_img': 200, **options}).eval()
    for head in (own.detector.roi_head.bbox_head for own in (model, model.adapters.teacher.model)):
        head.fc_cls.bias.data[0] = 9
    return model


@torch.no_grad()
def test_caps_grow_for_a_crowded_image_in_prediction_and_in_labelling():
    def most(model):
        return len(model.test_step(batch(1, 0, sizes=((256, 256),)))[0].pred_instances)

    model = sure_of_everything()
    assert most(model) > 600
    assert model.deploy()[0].detector.roi_head.test_cfg.max_per_img == 100
    all_losses(model.train(), batch(1, 1, sizes=((256, 256),)))
    assert len(model.last_step.samples['target'][0].gt_instances) > 150
    assert most(sure_of_everything(**{'model.caps_grow': False})) <= 100
    assert most(sure_of_everything(**{'model.detector.test_cfg.rcnn.max_per_img': 7})) == 7


def test_a_crowded_source_gets_room_in_the_config():
    cfg = recipe.compose('tiny', 'auto', CLASSES, None, 1, 0)
    assert fitness.make_room(cfg, 50) == fitness.make_room(cfg, 150) == []
    assert (cfg.model.detector.test_cfg.rcnn.max_per_img, cfg.model.detector.test_cfg.rpn.max_per_img) == (300, 600)
    detr = recipe.compose('tiny', 'auto', CLASSES, stock_config('detr_r18_8xb2-500e_coco'), 1, 0)
    assert 'num_queries=100' in fitness.make_room(detr, 150)[0]


def with_region(boxes):
    data = batch(1, 0, boxes=boxes, sizes=((96, 96),))
    data['data_samples'][0].ignored_instances = InstanceData(
        bboxes=torch.tensor([[0.0, 0, 96, 64]]), labels=torch.tensor([-1])
    )
    return data


@pytest.mark.parametrize('boxes', [0, 1])
def test_no_negative_is_sampled_inside_an_ignored_region_and_an_object_there_keeps_its_anchors(boxes):
    model, sampled = narrow_model('source-only'), []
    for sampler in (model.detector.rpn_head.sampler, model.detector.roi_head.bbox_sampler):
        sampler.sample = lambda *args, sample=sampler.sample, **more: (
            sampled.append(sample(*args, **more)) or sampled[-1]
        )
    all_losses(model, with_region(boxes))
    assert len(sampled) == 2
    for own in sampled:
        inside = own.neg_priors.clamp(torch.zeros(4), torch.tensor([96.0, 64] * 2))
        areas = [(corners[:, 2:] - corners[:, :2]).prod(1) for corners in (inside, own.neg_priors)]
        assert len(inside)
        assert (areas[0] <= 0.501 * areas[1]).all()
        assert bool(len(own.pos_inds)) == bool(boxes)


def test_a_detector_without_an_assigner_does_not_see_the_region():
    cfg = recipe.compose('tiny', 'source-only', CLASSES, stock_config('centernet_r18_8xb16-crop512-140e_coco'), 1, 0)
    recipe.drop_pretraining(cfg.model)
    model, data = MODELS.build(cfg.model).train(), with_region(1)
    x1, y1, x2, y2 = data['data_samples'][0].gt_instances.bboxes[0].round().int().tolist()
    all_losses(model, data)
    shown = model.last_step.batches['source'].images[0].any(0)
    assert shown[64:].all()
    assert shown[:64].sum() == shown[y1:y2, x1:x2].sum() == (x2 - x1) * (y2 - y1)
