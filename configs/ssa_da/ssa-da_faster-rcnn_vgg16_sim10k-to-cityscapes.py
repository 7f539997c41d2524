_base_ = ['../_base_/benchmarks/sim10k-to-cityscapes.py', '../_base_/methods/ssa-da.py']

model = dict(adapters=_base_.pop('adapters'))
model['adapters'].attention4.loss_weight = 0.1
model['adapters'].attention5.loss_weight = 0.1
