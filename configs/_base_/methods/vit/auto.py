# The views and the image size are chosen from the target. Self-training is left out: docs/results.md has the reasons.
_base_ = 'source-only-strong.py'

method = 'auto'
survey = True
