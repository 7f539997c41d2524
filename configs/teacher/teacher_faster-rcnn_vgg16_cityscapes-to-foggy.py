_base_ = ['../_base_/benchmarks/cityscapes-to-foggy.py', '../_base_/methods/teacher.py']

model = dict(adapters=_base_.pop('adapters'))
