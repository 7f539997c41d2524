_base_ = 'sgd-70k.py'

optim_wrapper = dict(optimizer=dict(weight_decay=1e-4), paramwise_cfg=dict(bias_lr_mult=1.0))
