_base_ = ['../_base_/benchmarks/voc-to-clipart.py', '../_base_/methods/teacher.py']

model = dict(adapters=_base_.pop('adapters'))
