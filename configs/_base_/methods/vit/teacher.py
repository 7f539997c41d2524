# With no strong view, which would take every image through the ViT anew: dropped channels are the student's noise.
# The threshold is fixed, since a lower one makes up objects where the target has fewer than the source.
method = 'teacher'
adapters = dict(teacher=dict(type='MeanTeacher', tap='image', thresholds=(0.8, 0.8)))
