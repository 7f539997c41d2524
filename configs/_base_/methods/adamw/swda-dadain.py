_base_ = ['swda.py', '../../plugins/dadain-adamw.py']

method = 'swda-dadain'
adapters = _base_.pop('dadain')
