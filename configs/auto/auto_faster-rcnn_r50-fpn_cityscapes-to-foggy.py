_base_ = ['../_base_/benchmarks/cityscapes-to-foggy_r50-fpn.py', '../_base_/methods/auto.py']

model = dict(adapters=_base_.pop('adapters'))
