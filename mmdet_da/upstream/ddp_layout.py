"""mmengine wraps a model in DDP before an optimiser's constructor can make it channels-last.

DDP then packs its first gradients by the weights' old strides and unpacks them by the new, which scrambles them.
"""

from torch import nn
from torch.nn.parallel import DistributedDataParallel


def renew_buckets(model: nn.Module) -> None:
    if isinstance(model, DistributedDataParallel):
        model._remove_autograd_hooks()
        model.__setstate__(model.__getstate__())  # as after unpickling, it builds its reducer anew
