_base_ = ['../_base_/benchmarks/sim10k-to-cityscapes.py', '../_base_/methods/htcn.py']

model = dict(adapters=_base_.pop('adapters'))
model['adapters'].strong.loss_weight = 0.1
model['adapters'].middle.loss_weight = 0.015
model['adapters'].weak.loss_weight = 0.1
model['adapters'].instance.loss_weight = 0.05
