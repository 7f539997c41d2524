_base_ = ['../_base_/benchmarks/voc-to-clipart.py', '../_base_/methods/auto.py']

model = dict(adapters=_base_.pop('adapters'))
