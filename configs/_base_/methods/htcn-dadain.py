_base_ = ['htcn.py', '../plugins/dadain.py']

method = 'htcn-dadain'
adapters = _base_.pop('dadain')
