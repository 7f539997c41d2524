_base_ = ['../htcn/htcn_faster-rcnn_vgg16_sim10k-to-cityscapes.py', '../_base_/plugins/dadain.py']

method = 'htcn-dadain'
model = dict(adapters=_base_.pop('dadain'))
