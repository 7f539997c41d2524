# The papers' detector from photographs to drawings: ResNet-101 up to layer3, with layer4 as the box head.
_base_ = 'faster-rcnn_vgg16.py'

resnet = dict(depth=101, norm_cfg=dict(type='BN', requires_grad=False), norm_eval=True)
resnet['init_cfg'] = dict(type='ImageNetWeights', weights='resnet101.tv_in1k')

model = dict(
    # Only the stem is frozen: local alignment needs layer1 to train.
    backbone=dict(
        _delete_=True,
        type='ResNet',
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(2,),
        frozen_stages=0,
        **resnet,
    ),
    rpn_head=dict(in_channels=1024),
    roi_head=dict(
        shared_head=dict(type='ResLayer', stage=3, stride=2, **resnet),
        bbox_roi_extractor=dict(out_channels=1024),
        bbox_head=dict(
            _delete_=True, type='BBoxHead', with_avg_pool=True, roi_feat_size=4, in_channels=2048, num_classes=20
        ),
    ),
    train_cfg=dict(rcnn=dict(sampler=dict(num=128))),
)
del resnet
