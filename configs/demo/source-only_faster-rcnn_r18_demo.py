_base_ = ['../_base_/benchmarks/demo.py', '../_base_/methods/source-only.py']

model = dict(adapters=_base_.pop('adapters'))
train_dataloader = dict(batch_size=4, sampler=dict(ratio=(1, 0)))
