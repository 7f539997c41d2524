from .plain_checkpoint import PlainCheckpointHook
from .progress import ProgressBarHook
from .results import ResultsHook

__all__ = ['PlainCheckpointHook', 'ProgressBarHook', 'ResultsHook']
