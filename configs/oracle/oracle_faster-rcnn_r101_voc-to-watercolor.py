_base_ = '../source_only/source-only_faster-rcnn_r101_voc-to-watercolor.py'

method = 'oracle'
train_dataloader = dict(dataset=dict(source=dict(name='watercolor', split='train')))
