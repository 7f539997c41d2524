_base_ = ['swda.py', '../plugins/dadain.py']

method = 'swda-dadain'
adapters = _base_.pop('dadain')
