# Decouple and Reconstruct, to put on any method. The loss weights are the paper's β (content) and α (style).
dadain = dict(
    dadain=dict(type='DAdaIN', tap='mid'),
    content=dict(type='LocalContentAlignment', tap='high', loss_weight=0.03),
)
custom_hooks = [dict(type='StyleStatisticsHook', loss_weight=0.003)]
