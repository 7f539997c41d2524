"""The training loop, its schedule, hooks and optimiser."""

from . import hooks
from .loop import AdversarialTrainLoop
from .tuning import TunedOptimWrapper, TunedOptimWrapperConstructor

__all__ = ['AdversarialTrainLoop', 'TunedOptimWrapper', 'TunedOptimWrapperConstructor', 'hooks']
