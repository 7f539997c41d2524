# For the AdamW presets, under which the published settings do harm. configs/swda/README.md has the reasons.
_base_ = '../swda.py'

adapters = dict(strong=dict(reversal=0.01), weak=dict(tap='high', norm='layer', dropout=0.0))
optim_wrapper = dict(paramwise_cfg=dict(custom_keys={'adapters.context': dict(lr_mult=0.1)}))
