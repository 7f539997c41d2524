_base_ = 'adamw-600.py'

# Discriminators that learn faster than the backbone give it a gradient worth following.
train_cfg = dict(max_iters=10_000)
optim_wrapper = dict(
    optimizer=dict(lr=1e-4),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.5), adapters=dict(lr_mult=5))),
)
