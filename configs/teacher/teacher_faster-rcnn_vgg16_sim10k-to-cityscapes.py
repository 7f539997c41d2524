_base_ = ['../_base_/benchmarks/sim10k-to-cityscapes.py', '../_base_/methods/teacher.py']

model = dict(adapters=_base_.pop('adapters'))
