# For the AdamW presets. configs/dadain/README.md has the reasons.
_base_ = 'dadain.py'

dadain = dict(
    dadain=dict(tap='stem', share=0.5, spread=0.25, counts_as='source'),
    content=dict(variant='C', loss_weight=0.003),
)
