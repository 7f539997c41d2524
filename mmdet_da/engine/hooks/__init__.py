from .checkpoints import AtomicCheckpointHook, PlainCheckpointHook
from .progress import ProgressBarHook
from .results import ResultsHook
from .style_statistics import StyleStatisticsHook

__all__ = ['AtomicCheckpointHook', 'PlainCheckpointHook', 'ProgressBarHook', 'ResultsHook', 'StyleStatisticsHook']
