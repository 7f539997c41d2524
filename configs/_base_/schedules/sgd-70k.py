# The papers' schedule.
train_cfg = dict(type='AdversarialTrainLoop', max_iters=70_000, val_interval=10_000)
optim_wrapper = dict(
    constructor='TunedOptimWrapperConstructor',
    optimizer=dict(type='SGD', lr=1e-3, momentum=0.9, weight_decay=5e-4),
    paramwise_cfg=dict(bias_lr_mult=2.0, bias_decay_mult=0.0),
)
param_scheduler = [dict(type='MultiStepLR', by_epoch=False, milestones=[50_000], gamma=0.1)]
