_base_ = ['../_base_/benchmarks/cityscapes-to-foggy_r50-fpn-aldi.py', '../_base_/methods/teacher.py']

model = dict(adapters=_base_.pop('adapters'))
model['adapters'].teacher.update(burn_in=0.4, memory=2500, thresholds=(0.8, 0.8))
model['adapters'].view.update(zoom=(1, 1), colour=0.4, hue=0, grey=0.2, blur=2, noise=0, mask=0.5, cells=64)
