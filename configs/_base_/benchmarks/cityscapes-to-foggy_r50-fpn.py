_base_ = [
    '../detectors/faster-rcnn_r50-fpn.py',
    '../datasets/cityscapes-to-foggy.py',
    '../schedules/adamw-10k.py',
    '../runtime.py',
]

_base_.model.roi_head.bbox_head.num_classes = 8
model = dict(_delete_=True, type='DomainAdaptiveDetector', detector=_base_.model, caps_grow=False)
train_dataloader = dict(batch_size=4)
