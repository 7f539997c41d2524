"""What turns unlabelled images into training targets."""

from .labeller import Labeller
from .mean_teacher import MeanTeacher

__all__ = ['Labeller', 'MeanTeacher']
