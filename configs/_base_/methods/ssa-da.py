# Loss weights are the paper's λ (style) and μ (attention); gamma is its γ and ε.
method = 'ssa-da'
adapters = dict(
    style3=dict(type='GramStyleDiscriminatorNeck', tap='block3', gamma=5, loss_weight=1.0),
    style4=dict(type='GramStyleDiscriminatorNeck', tap='block4', gamma=5, loss_weight=1.0),
    style5=dict(type='GramStyleDiscriminatorNeck', tap='block5', gamma=5, loss_weight=1.0),
    attention4=dict(type='SpatialAttentionNeck', tap='block4', gamma=4, loss_weight=0.5),
    attention5=dict(type='SpatialAttentionNeck', tap='block5', gamma=5, loss_weight=0.5),
)
