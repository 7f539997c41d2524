_base_ = [
    '../detectors/faster-rcnn_vit-small.py',
    '../datasets/cityscapes-to-foggy.py',
    '../views/vit-small.py',
    '../schedules/adamw-vit.py',
    '../runtime.py',
]

_base_.model.roi_head.bbox_head.num_classes = 8
model = dict(_delete_=True, type='DomainAdaptiveDetector', detector=_base_.model, caps_grow=False)
train_dataloader = dict(batch_size=4, dataset=dict(views=_base_.pop('views')))
