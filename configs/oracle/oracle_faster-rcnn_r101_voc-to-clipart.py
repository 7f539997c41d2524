_base_ = '../source_only/source-only_faster-rcnn_r101_voc-to-clipart.py'

method = 'oracle'
train_dataloader = dict(dataset=dict(source=dict(name='clipart', split='train')))
# With labels, the list that the other runs share cannot serve for both training and test.
val_dataloader = test_dataloader = dict(dataset=dict(split='test'))
