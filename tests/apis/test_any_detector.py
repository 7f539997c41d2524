import pytest
import torch
from mmdet.registry import MODELS
from mmengine.logging import MessageHub
from mmengine.model import revert_sync_batchnorm
from mmengine.optim import build_optim_wrapper
from support import CLASSES, all_losses, batch, method_adapters

from mmdet_da.apis import recipe
from mmdet_da.apis.configs import stock_config
from mmdet_da.engine.hooks import StyleStatisticsHook

TWO_STAGE = ['faster-rcnn_r50_fpn_1x_coco', 'cascade-rcnn_r50_fpn_1x_coco', 'mask-rcnn_r50_fpn_1x_coco']
ONE_STAGE = [
    'retinanet_r18_fpn_1x_coco',
    'fcos_r50-caffe_fpn_gn-head_1x_coco',
    'tood_r50_fpn_1x_coco',
    'rtmdet_tiny_8xb32-300e_coco',
    'detr_r18_8xb2-500e_coco',
    'mmdet::dino/dino-4scale_r50_8xb2-12e_coco.py',
]


@pytest.mark.parametrize('name', TWO_STAGE + ONE_STAGE)
def test_a_zoo_detector_trains_with_every_adapter_that_suits_it_and_predicts(name):
    cfg = recipe.compose('tiny', 'ssa-da', CLASSES, stock_config(name), 1, seed=0)
    recipe.drop_pretraining(cfg.model)
    more = method_adapters('htcn-dadain') | {
        f'da_{key}': value for key, value in method_adapters('da-faster').items() if key != 'consistency'
    }
    cfg.model.adapters.update(
        {key: adapter for key, adapter in more.items() if name in TWO_STAGE or adapter.tap != 'roi'}
    )
    cfg.model.adapters.update(method_adapters('auto'))
    cfg.model.adapters.teacher.thresholds = (0, 0) if 'r18' in name else (0.15, 0.8)
    cfg.merge_from_dict({f'model.adapters.style{block}.max_channels': 16 for block in (3, 4, 5)})
    if name in TWO_STAGE:
        cfg.model.detector.train_cfg.rpn_proposal.max_per_img = cfg.model.detector.test_cfg.rpn.max_per_img = 8
    if 'dino' in name:
        cfg.merge_from_dict({'model.detector': dict(num_queries=50, test_cfg=dict(max_per_img=50))})
    model = revert_sync_batchnorm(MODELS.build(cfg.model)).train()
    model.hooks = [StyleStatisticsHook()]
    model.hooks[0].attach(model)
    wrapper = build_optim_wrapper(model, cfg.optim_wrapper)
    assert wrapper.precision == 'float32' or not ('detr' in name or 'dino' in name)

    MessageHub.get_current_instance().update_info('epoch', 0)
    with wrapper.optim_context(model):
        total, terms = model.parse_losses(all_losses(model, batch(2, 2)))
    total.backward()
    assert total.isfinite()
    assert {'style3.loss', 'attention5.loss', 'weak.acc_mixed', 'content.loss', 'style_consistency.loss'} <= set(terms)
    assert any(term.startswith('teacher.') and 'loss' in term for term in terms)
    assert [key for key, weight in model.named_parameters() if weight.requires_grad and weight.grad is None] == []
    with torch.no_grad():
        found = model.eval().test_step(batch(1, 0))[0].pred_instances
    assert found.bboxes.shape[1] == 4
    assert (found.labels < len(CLASSES)).all()
