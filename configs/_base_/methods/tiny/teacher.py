_base_ = ['../teacher.py', '../../plugins/longer-tiny.py']
