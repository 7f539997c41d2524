"""What the command line and Python users both call."""

from .adapting import adapt, demo
from .configs import load_config
from .evaluating import evaluate
from .exporting import export
from .figures import figure
from .inspecting import inspect
from .predicting import predict
from .predictor import Predictor
from .reporting import report
from .studying import study

__all__ = [
    'Predictor',
    'adapt',
    'demo',
    'evaluate',
    'export',
    'figure',
    'inspect',
    'load_config',
    'predict',
    'report',
    'study',
]
