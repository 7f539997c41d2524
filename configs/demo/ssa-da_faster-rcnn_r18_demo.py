_base_ = ['../_base_/benchmarks/demo.py', '../_base_/methods/ssa-da.py']

model = dict(adapters=_base_.pop('adapters'))
