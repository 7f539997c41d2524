from .plain_checkpoint import PlainCheckpointHook
from .progress import ProgressBarHook
from .results import ResultsHook
from .style_statistics import StyleStatisticsHook

__all__ = ['PlainCheckpointHook', 'ProgressBarHook', 'ResultsHook', 'StyleStatisticsHook']
