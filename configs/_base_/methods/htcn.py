method = 'htcn'
adapters = dict(
    strong=dict(type='LocalDiscriminatorNeck', tap='low', reweigh=True),
    middle=dict(type='GlobalDiscriminatorNeck', tap='mid', reweigh=True, loss_weight=0.15),
    weak=dict(type='GlobalDiscriminatorNeck', tap='block5', gamma=3),
    context=dict(type='ContextVectors', tap='roi', discriminators=['strong', 'middle', 'weak']),
    instance=dict(
        type='ContextInstanceDiscriminatorNeck',
        tap='roi',
        discriminators=['strong', 'middle', 'weak'],
        gamma=3,
        loss_weight=0.5,
    ),
)
