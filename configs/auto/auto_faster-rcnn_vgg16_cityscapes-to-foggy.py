_base_ = ['../_base_/benchmarks/cityscapes-to-foggy.py', '../_base_/methods/auto.py']

model = dict(adapters=_base_.pop('adapters'))
