"""What the command line and Python users both call."""

from .adapting import adapt, demo
from .configs import load_config
from .exporting import export
from .inspecting import inspect
from .predicting import Predictor, predict
from .reporting import report

__all__ = ['Predictor', 'adapt', 'demo', 'export', 'inspect', 'load_config', 'predict', 'report']
