_base_ = ['../swda/swda_faster-rcnn_r101_voc-to-watercolor.py', '../_base_/plugins/dadain.py']

method = 'swda-dadain'
model = dict(adapters=_base_.pop('dadain'))
