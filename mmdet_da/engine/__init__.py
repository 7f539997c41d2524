"""The training loop, its schedule, hooks and optimiser."""

from . import hooks
from .acceleration import TunedOptimWrapper, TunedOptimWrapperConstructor
from .loop import AdversarialTrainLoop

__all__ = ['AdversarialTrainLoop', 'TunedOptimWrapper', 'TunedOptimWrapperConstructor', 'hooks']
