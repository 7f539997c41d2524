# As in the papers, all 1,000 images are both the unlabelled target and the test set.
_base_ = 'loaders.py'

classes = [
    'aeroplane',
    'bicycle',
    'bird',
    'boat',
    'bottle',
    'bus',
    'car',
    'cat',
    'chair',
    'cow',
    'diningtable',
    'dog',
    'horse',
    'motorbike',
    'person',
    'pottedplant',
    'sheep',
    'sofa',
    'train',
    'tvmonitor',
]
train_dataloader = dict(
    dataset=dict(
        source=dict(type='BenchmarkDomain', name='voc', split='trainval', classes=classes, drop_empty=True),
        target=dict(type='BenchmarkDomain', name='clipart', split='all'),
    )
)
val_dataloader = test_dataloader = dict(
    dataset=dict(type='BenchmarkDomain', name='clipart', split='all', classes=classes)
)
del classes
