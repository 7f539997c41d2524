from .gradient_reversal import reverse_gradient

__all__ = ['reverse_gradient']
