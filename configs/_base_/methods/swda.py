method = 'swda'
adapters = dict(
    strong=dict(type='LocalDiscriminatorNeck', tap='low'),
    weak=dict(type='GlobalDiscriminatorNeck', tap='block5', gamma=5),
    context=dict(type='ContextVectors', tap='roi', discriminators=['weak', 'strong']),
)
