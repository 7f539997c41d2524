_base_ = '../source_only/source-only_faster-rcnn_r101_voc-to-comic.py'

method = 'oracle'
train_dataloader = dict(dataset=dict(source=dict(name='comic', split='train')))
