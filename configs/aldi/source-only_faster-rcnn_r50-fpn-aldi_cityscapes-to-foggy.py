_base_ = ['../_base_/benchmarks/cityscapes-to-foggy_r50-fpn-aldi.py', '../_base_/methods/source-only.py']

model = dict(adapters=_base_.pop('adapters'))
train_dataloader = dict(batch_size=1, sampler=dict(ratio=(1, 0)))
