"""The tuned path: mixed precision where the hardware gains from it, channels-last, and quicker operators."""

from .batching import Loaded, are_enough, together
from .evaluation import TunedTestLoop, TunedValLoop
from .model import best_precision, computing_in, convert_weights, tune
from .optimiser import TunedOptimWrapper, TunedOptimWrapperConstructor

__all__ = [
    'Loaded',
    'TunedOptimWrapper',
    'TunedOptimWrapperConstructor',
    'TunedTestLoop',
    'TunedValLoop',
    'are_enough',
    'best_precision',
    'computing_in',
    'convert_weights',
    'together',
    'tune',
]
