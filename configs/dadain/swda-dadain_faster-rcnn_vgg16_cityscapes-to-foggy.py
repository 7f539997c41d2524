_base_ = ['../swda/swda_faster-rcnn_vgg16_cityscapes-to-foggy.py', '../_base_/plugins/dadain.py']

method = 'swda-dadain'
model = dict(adapters=_base_.pop('dadain'))
