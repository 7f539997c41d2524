_base_ = ['../source-only-strong.py', '../../plugins/longer-tiny.py']
