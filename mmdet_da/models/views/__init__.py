"""What the detector sees of a stream."""

from .colour_match import ColourMatch
from .strong_view import StrongView

__all__ = ['ColourMatch', 'StrongView']
