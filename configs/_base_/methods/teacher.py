method = 'teacher'
adapters = dict(teacher=dict(type='MeanTeacher', tap='image'), view=dict(type='StrongView', tap='image'))
