_base_ = ['../_base_/benchmarks/cityscapes-to-foggy_vit-base.py', '../_base_/methods/source-only.py']

model = dict(adapters=_base_.pop('adapters'))
train_dataloader = dict(batch_size=8, sampler=dict(ratio=(1, 0)))
