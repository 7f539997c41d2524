# A frozen DINOv2-B, under a detail branch and a head that are twice as wide as those of DINOv2-S.
_base_ = 'faster-rcnn_vit-small.py'

model = dict(
    backbone=dict(
        vit=dict(model='vit_base_patch14_dinov2', weights='vit_base_patch14_dinov2.lvd142m'),
        detail=dict(base_channels=32),
        channels=256,
    ),
    neck=dict(in_channels=[256, 256, 256], out_channels=192),
    rpn_head=dict(in_channels=192, feat_channels=128),
    roi_head=dict(bbox_roi_extractor=dict(out_channels=192), bbox_head=dict(in_channels=192, fc_out_channels=512)),
    train_cfg=dict(rpn_proposal=dict(nms_pre=1000, max_per_img=500), rcnn=dict(sampler=dict(num=128))),
    test_cfg=dict(rpn=dict(nms_pre=1000, max_per_img=500)),
)
