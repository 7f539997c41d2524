_base_ = ['../htcn/htcn_faster-rcnn_r101_voc-to-clipart.py', '../_base_/plugins/dadain.py']

method = 'htcn-dadain'
model = dict(adapters=_base_.pop('dadain'))
