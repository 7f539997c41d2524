_base_ = ['../htcn/htcn_faster-rcnn_vgg16_cityscapes-to-foggy.py', '../_base_/plugins/dadain.py']

method = 'htcn-dadain'
model = dict(adapters=_base_.pop('dadain'))
