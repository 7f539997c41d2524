method = 'source-only'
adapters = dict()
