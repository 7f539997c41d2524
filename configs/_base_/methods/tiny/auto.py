_base_ = ['../auto.py', '../../plugins/longer-tiny.py']
