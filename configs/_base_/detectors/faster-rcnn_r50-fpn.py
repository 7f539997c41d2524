_base_ = 'mmdet::_base_/models/faster-rcnn_r50_fpn.py'

# Only the stem is frozen: local alignment needs layer1 to train.
model = dict(
    backbone=dict(frozen_stages=0, init_cfg=dict(_delete_=True, type='ImageNetWeights', weights='resnet50.tv_in1k'))
)
