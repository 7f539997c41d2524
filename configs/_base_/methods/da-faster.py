method = 'da-faster'
adapters = dict(
    image=dict(type='ImageDiscriminatorNeck', tap='block5', reversal=0.1),
    instance=dict(type='InstanceDiscriminatorNeck', tap='roi', reversal=0.1),
    consistency=dict(type='DomainConsistency', tap='roi', image='image', instance='instance', loss_weight=0.1),
)
