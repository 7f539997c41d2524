"""Scores with labels, and without."""

from .average_precision import RULES
from .metric import AP50Metric
from .scenes import Scene
from .scores import Scores

__all__ = ['RULES', 'AP50Metric', 'Scene', 'Scores']
