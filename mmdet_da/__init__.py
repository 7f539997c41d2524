"""Unsupervised domain-adaptive object detection for MMDetection.

Importing the package registers every component in mmdet's registries.
"""

# isort: off
from . import upstream  # first: without compiled mmcv, mmdet's models import only after it
from . import datasets, engine, evaluation, models
from .errors import InputError
# isort: on

__all__ = ['InputError', 'datasets', 'engine', 'evaluation', 'models', 'upstream']
