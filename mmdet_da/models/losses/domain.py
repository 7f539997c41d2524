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


def least_squares_domain_loss(margins: Tensor) -> Tensor:
    """SWDA's local loss: (1 - p)²."""
    return (-margins).sigmoid().square()


def entropy(logits: Tensor) -> Tensor:
    """Of a verdict between two domains, in nats."""
    return -(logits.sigmoid() * logsigmoid(logits) + (-logits).sigmoid() * logsigmoid(-logits))
