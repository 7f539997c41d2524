_base_ = ['../_base_/benchmarks/voc-to-watercolor.py', '../_base_/methods/teacher.py']

model = dict(adapters=_base_.pop('adapters'))
