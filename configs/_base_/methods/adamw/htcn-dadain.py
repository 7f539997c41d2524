_base_ = ['htcn.py', '../../plugins/dadain-adamw.py']

method = 'htcn-dadain'
adapters = _base_.pop('dadain')
