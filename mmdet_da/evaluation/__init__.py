"""AP50 under a named rule."""

from .average_precision import RULES, ap50
from .metric import AP50Metric

__all__ = ['RULES', 'AP50Metric', 'ap50']
