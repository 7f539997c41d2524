"""The model inside DDP."""

from mmengine.model import is_model_wrapper
from mmengine.runner import Runner

from ..models import DomainAdaptiveDetector


def unwrapped(runner: Runner) -> DomainAdaptiveDetector:
    return runner.model.module if is_model_wrapper(runner.model) else runner.model
