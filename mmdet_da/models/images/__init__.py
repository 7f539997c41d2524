"""Adapters at the tap ``image``, which see a batch before the detector does."""

from .colour_match import ColourMatch
from .moving_average import MovingAverage
from .strong_view import StrongView
from .teacher import MeanTeacher

__all__ = ['ColourMatch', 'MeanTeacher', 'MovingAverage', 'StrongView']
