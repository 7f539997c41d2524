# One source and one target image per step, short side 600, mirrored at random: the papers' input.
# Whoever inherits this says where the images are.
load, resize = dict(type='LoadImageFromFile'), dict(type='Resize', scale=(2000, 600), keep_ratio=True)
labels, flip, pack = dict(type='LoadAnnotations'), dict(type='RandomFlip', prob=0.5), dict(type='PackDetInputs')

train_dataloader = dict(
    batch_size=2,
    num_workers=2,
    sampler=dict(type='DualDomainSampler', ratio=(1, 1)),
    dataset=dict(
        type='DualDomainDataset',
        source=dict(type='DomainDataset', pipeline=[load, labels, resize, flip, pack]),
        target=dict(type='DomainDataset', pipeline=[load, resize, flip, pack]),
    ),
)
val_dataloader = test_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(type='DomainDataset', test_mode=True, pipeline=[load, resize, labels, pack]),
)
val_evaluator = test_evaluator = dict(type='AP50Metric', rule='voc07')
val_cfg, test_cfg = dict(type='TunedValLoop'), dict(type='TunedTestLoop')
del load, resize, labels, flip, pack
