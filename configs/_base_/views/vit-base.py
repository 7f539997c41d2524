# A GPU keeps no tokens, so no view has to come twice.
_base_ = 'vit-small.py'

views = dict(source=dict(count=16000, side=448), target=dict(count=16000, side=448))
