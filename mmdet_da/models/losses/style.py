"""Distances between two styles, element by element. A style is (2, C): channel means and standard deviations."""

from collections.abc import Callable
from functools import partial

from torch import Tensor
from torch.nn.functional import mse_loss, smooth_l1_loss

STYLE_DISTANCES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    'exp': lambda a, b: 1 - (-(a - b).abs()).exp(),  # Decouple and Reconstruct, Eq. 4
    'smooth_l1': partial(smooth_l1_loss, reduction='none'),  # Eq. 5
    'l2': partial(mse_loss, reduction='none'),
}
