_base_ = ['../_base_/benchmarks/cityscapes-to-foggy_r50-fpn.py', '../_base_/methods/source-only.py']

model = dict(adapters=_base_.pop('adapters'))
train_dataloader = dict(batch_size=2, sampler=dict(ratio=(1, 0)))
