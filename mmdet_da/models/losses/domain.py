"""Losses of a domain discriminator, element by element.

A *margin* is the logit of the true domain: positive where the discriminator is right. Working from it keeps every loss
and gradient finite however sure the discriminator is.
"""

from torch import Tensor
from torch.nn.functional import logsigmoid


def focal_domain_loss(margins: Tensor, gamma: float) -> Tensor:
    """SSA-DA, Eq. 3, 4, 7 and 8, negated: -(1 - p)^γ ln p, p the probability of the true domain.

    With γ = 0 this is the cross-entropy.
    """
    return -(gamma * logsigmoid(-margins)).exp() * logsigmoid(margins)
