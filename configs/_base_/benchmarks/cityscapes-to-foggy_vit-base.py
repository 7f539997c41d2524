_base_ = [
    '../detectors/faster-rcnn_vit-base.py',
    '../datasets/cityscapes-to-foggy.py',
    '../views/vit-base.py',
    '../schedules/adamw-vit.py',
    '../runtime.py',
]

_base_.model.roi_head.bbox_head.num_classes = 8
model = dict(_delete_=True, type='DomainAdaptiveDetector', detector=_base_.model, caps_grow=False)
train_dataloader = dict(batch_size=16, dataset=dict(views=_base_.pop('views')))
