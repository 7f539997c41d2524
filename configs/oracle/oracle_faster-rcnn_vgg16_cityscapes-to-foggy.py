_base_ = '../source_only/source-only_faster-rcnn_vgg16_cityscapes-to-foggy.py'

method = 'oracle'
train_dataloader = dict(dataset=dict(source=dict(name='foggy-cityscapes', split='train')))
