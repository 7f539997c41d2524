# docs/results.md has the ablation behind each part.
_base_ = 'teacher.py'

method = 'auto'
adapters = dict(colours=dict(type='ColourMatch', tap='image'), view=dict(mask=0))
