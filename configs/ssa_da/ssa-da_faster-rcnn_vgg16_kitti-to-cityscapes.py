_base_ = ['../_base_/benchmarks/kitti-to-cityscapes.py', '../_base_/methods/ssa-da.py']

model = dict(adapters=_base_.pop('adapters'))
# The paper gives no μ for KITTI: this is its value for Sim10k.
model['adapters'].attention4.loss_weight = 0.1
model['adapters'].attention5.loss_weight = 0.1
