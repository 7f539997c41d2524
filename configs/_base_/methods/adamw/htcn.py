# As for SWDA beside this file.
_base_ = '../htcn.py'

adapters = dict(
    strong=dict(reversal=0.01),
    middle=dict(norm='layer', dropout=0.0, reversal=0.02),
    weak=dict(tap='high', norm='layer', dropout=0.0, gamma=5),
    instance=dict(reversal=0.1),
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys={'adapters.context': dict(lr_mult=0.1)}))
