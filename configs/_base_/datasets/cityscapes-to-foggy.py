_base_ = 'loaders.py'

classes = ['person', 'rider', 'car', 'truck', 'bus', 'train', 'motorcycle', 'bicycle']
train_dataloader = dict(
    dataset=dict(
        source=dict(type='BenchmarkDomain', name='cityscapes', split='train', classes=classes, drop_empty=True),
        target=dict(type='BenchmarkDomain', name='foggy-cityscapes', split='train'),
    )
)
val_dataloader = test_dataloader = dict(
    dataset=dict(type='BenchmarkDomain', name='foggy-cityscapes', split='val', classes=classes)
)
del classes
