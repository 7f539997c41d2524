_base_ = [
    '../detectors/faster-rcnn_r101-c4.py',
    '../datasets/voc-to-clipart.py',
    '../schedules/sgd-70k-resnet.py',
    '../runtime.py',
]

_base_.model.roi_head.bbox_head.num_classes = 20
model = dict(_delete_=True, type='DomainAdaptiveDetector', detector=_base_.model, caps_grow=False)
