"""The tuned path: mixed precision where the hardware gains from it, channels-last, and quicker operators."""

from .batching import Loaded, batch_is_full, run_batched
from .loops import TunedTestLoop, TunedValLoop
from .memory import keeping_freed_memory
from .model import accelerate, best_precision, computing_in, convert_weights
from .optimiser import TunedOptimWrapper, TunedOptimWrapperConstructor

__all__ = [
    'Loaded',
    'TunedOptimWrapper',
    'TunedOptimWrapperConstructor',
    'TunedTestLoop',
    'TunedValLoop',
    'accelerate',
    'batch_is_full',
    'best_precision',
    'computing_in',
    'convert_weights',
    'keeping_freed_memory',
    'run_batched',
]
