_base_ = 'loaders.py'

classes = ['bicycle', 'bird', 'car', 'cat', 'dog', 'person']
train_dataloader = dict(
    dataset=dict(
        source=dict(type='BenchmarkDomain', name='voc', split='trainval', classes=classes, drop_empty=True),
        target=dict(type='BenchmarkDomain', name='comic', split='train'),
    )
)
val_dataloader = test_dataloader = dict(
    dataset=dict(type='BenchmarkDomain', name='comic', split='test', classes=classes)
)
del classes
