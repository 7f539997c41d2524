_base_ = '../source_only/source-only_faster-rcnn_vgg16_kitti-to-cityscapes.py'

method = 'oracle'
train_dataloader = dict(dataset=dict(source=dict(name='cityscapes', split='train')))
