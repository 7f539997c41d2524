from .dadain import DAdaIN, restyle
from .gradient_reversal import reverse_gradient

__all__ = ['DAdaIN', 'restyle', 'reverse_gradient']
