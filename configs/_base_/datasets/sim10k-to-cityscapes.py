_base_ = 'loaders.py'

classes = ['car']
train_dataloader = dict(
    dataset=dict(
        source=dict(type='BenchmarkDomain', name='sim10k', split='train', classes=classes, drop_empty=True),
        target=dict(type='BenchmarkDomain', name='cityscapes', split='train'),
    )
)
val_dataloader = test_dataloader = dict(
    dataset=dict(type='BenchmarkDomain', name='cityscapes', split='val', classes=classes)
)
del classes
