_base_ = ['../_base_/benchmarks/voc-to-clipart.py', '../_base_/methods/swda.py']

model = dict(adapters=_base_.pop('adapters'))
# Global alignment and its context only.
model['adapters'].update(strong=None, context=dict(model['adapters'].context, discriminators=['weak']))
