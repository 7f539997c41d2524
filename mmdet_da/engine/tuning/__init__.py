"""The tuned path: mixed precision where the hardware gains from it, channels-last, and quicker operators."""

from .evaluation import TunedTestLoop, TunedValLoop
from .model import best_precision, computing_in, convert_weights, tune
from .optimiser import TunedOptimWrapper, TunedOptimWrapperConstructor

__all__ = [
    'TunedOptimWrapper',
    'TunedOptimWrapperConstructor',
    'TunedTestLoop',
    'TunedValLoop',
    'best_precision',
    'computing_in',
    'convert_weights',
    'tune',
]
