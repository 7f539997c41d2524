# A frozen DINOv2-S, and for fine detail half of a narrow ResNet that is trained from scratch.
_base_ = 'faster-rcnn_r18-fpn.py'

model = dict(
    backbone=dict(
        _delete_=True,
        type='HybridViT',
        vit=dict(model='vit_small_patch14_dinov2', weights='vit_small_patch14_dinov2.lvd142m', blocks=[5, 8, 11]),
        detail=dict(
            type='ResNet',
            depth=18,
            base_channels=16,
            num_stages=2,
            strides=(1, 2),
            dilations=(1, 1),
            out_indices=(1,),
            norm_cfg=dict(type='GN', num_groups=4),
        ),
        channels=128,
    ),
    neck=dict(in_channels=[128, 128, 128], out_channels=96, num_outs=4),
    rpn_head=dict(in_channels=96, anchor_generator=dict(strides=[8, 16, 32, 64])),
    roi_head=dict(bbox_roi_extractor=dict(out_channels=96), bbox_head=dict(in_channels=96)),
)
