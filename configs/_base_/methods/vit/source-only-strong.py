# The fair baseline. The preset's fixed views are its augmentation.
method = 'source-only-strong'
adapters = dict(average=dict(type='MovingAverage', tap='image'))
