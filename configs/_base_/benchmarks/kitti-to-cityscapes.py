_base_ = [
    '../detectors/faster-rcnn_vgg16.py',
    '../datasets/kitti-to-cityscapes.py',
    '../schedules/sgd-70k.py',
    '../runtime.py',
]

_base_.model.roi_head.bbox_head.num_classes = 1
model = dict(_delete_=True, type='DomainAdaptiveDetector', detector=_base_.model, caps_grow=False)
