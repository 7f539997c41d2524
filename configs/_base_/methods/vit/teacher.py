# With no strong view, which would take every image through the ViT anew: dropped channels are the student's noise.
method = 'teacher'
adapters = dict(teacher=dict(type='MeanTeacher', tap='image'))
