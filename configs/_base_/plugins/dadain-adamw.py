# For the AdamW presets. configs/dadain/README.md has the reasons.
_base_ = 'dadain.py'

dadain = dict(dadain=dict(spread=0.25), content=dict(variant='C', loss_weight=0.003))
