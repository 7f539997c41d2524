_base_ = ['../_base_/benchmarks/sim10k-to-cityscapes.py', '../_base_/methods/swda.py']

model = dict(adapters=_base_.pop('adapters'))
model['adapters'].strong.loss_weight = 0.1
model['adapters'].weak.loss_weight = 0.1
