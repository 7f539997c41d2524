# Under strong augmentation the tiny preset is too short, and its box head learns too fast.
train_cfg = dict(max_iters=1500)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(roi_head=dict(lr_mult=0.3))))
