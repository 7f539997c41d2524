# The fair baseline: all that auto does without looking at the target.
method = 'source-only-strong'
adapters = dict(average=dict(type='MovingAverage', tap='image'), view=dict(type='StrongView', tap='image', mask=0))
