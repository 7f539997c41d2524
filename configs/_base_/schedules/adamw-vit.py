# Nothing that trains beside a frozen ViT is pretrained.
_base_ = 'adamw-600.py'

train_cfg = dict(max_iters=2000)
optim_wrapper = dict(
    optimizer=dict(lr=6e-4), paramwise_cfg=dict(custom_keys=dict(_delete_=True, detail=dict(lr_mult=2)))
)
