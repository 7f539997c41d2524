"""The model inside DDP."""

from typing import Any

from mmengine.model import is_model_wrapper
from torch import nn


def unwrapped(model: nn.Module) -> Any:
    return model.module if is_model_wrapper(model) else model
