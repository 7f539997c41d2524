# ALDI's protocol. configs/aldi/README.md says which settings are checked against its code.
_base_ = 'cityscapes-to-foggy_r50-fpn.py'

fog_level = 'all'
load_from = (
    'https://download.openmmlab.com/mmdetection/v2.0/mask_rcnn/mask_rcnn_r50_fpn_mstrain-poly_3x_coco/'
    'mask_rcnn_r50_fpn_mstrain-poly_3x_coco_20210524_201154-21b550bb.pth'
)
model = dict(detector=dict(backbone=dict(frozen_stages=1, init_cfg=None)))

# 24 + 24 images in a step, one pair at a time. On N GPUs, divide accumulative_counts by N.
train_dataloader = dict(batch_size=2)
train_cfg = dict(max_iters=25_000, val_interval=5000)
optim_wrapper = dict(
    _delete_=True,
    constructor='TunedOptimWrapperConstructor',
    optimizer=dict(type='SGD', lr=0.06, momentum=0.9, weight_decay=1e-4),
    accumulative_counts=24,
)
param_scheduler = [dict(type='LinearLR', by_epoch=False, start_factor=0.01, end=100)]
val_evaluator = test_evaluator = dict(rule='coco')

for dataset in (_base_.train_dataloader.dataset.source, _base_.train_dataloader.dataset.target):
    for step in dataset.pipeline:
        if step.type == 'Resize':
            del step.scale
            step.update(type='RandomChoiceResize', scales=[(2048, side) for side in range(800, 1025, 32)])
for dataset in (_base_.val_dataloader.dataset, _base_.test_dataloader.dataset):
    next(step for step in dataset.pipeline if step.type == 'Resize').scale = (2048, 1024)
del dataset, step
