"""Whether what a detector finds looks like the source's objects, to a frozen ViT that knows neither domain."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from torchvision.ops import roi_align


def describe(tokens: Tensor, boxes: np.ndarray) -> Tensor:
    """Returns each box's mean token, (B, D), of length 1. Tokens are (D, H, W), and boxes count in tokens."""
    return normalize(roi_align(tokens[None], [torch.from_numpy(boxes).to(tokens)], 3, 1, 2, aligned=True).mean((2, 3)))


def resemblance(found: Sequence[Tensor], chances: Sequence[np.ndarray], objects: Sequence[Tensor]) -> float | None:
    """Up to 100: the mean cosine of the detections to their nearest source objects. None if either are lacking.

    Args:
        found: Per target image, the descriptions of its detections.
        chances: How much each of those counts.
        objects: Per source image, the descriptions of its true boxes.
    """
    known, weights = torch.cat(list(objects)), np.concatenate(chances)
    if not len(known) or not weights.any():
        return None
    nearest = torch.cat([(own @ known.T).amax(1) for own in found])
    return 100 * float(np.average(nearest.cpu().numpy(), weights=weights))
