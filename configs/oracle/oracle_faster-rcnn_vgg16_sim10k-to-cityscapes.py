_base_ = '../source_only/source-only_faster-rcnn_vgg16_sim10k-to-cityscapes.py'

method = 'oracle'
train_dataloader = dict(dataset=dict(source=dict(name='cityscapes', split='train')))
