"""Pure torch modules: the detector wrapper, its labellers, views and adapters, and VGG16."""

from . import backbones, labellers, layers, losses, necks, views, weights
from .adapter import Adapter, ImageAdapter, Losses, Progress
from .detectors import DomainAdaptiveDetector
from .ema import MovingAverage
from .features import FeatureMap, RoIFeatures
from .geometry import Geometry
from .labellers import Labeller
from .necks import DomainDiscriminator
from .step import Batch, Batches, Phase, Step

__all__ = [
    'Adapter',
    'Batch',
    'Batches',
    'DomainAdaptiveDetector',
    'DomainDiscriminator',
    'FeatureMap',
    'Geometry',
    'ImageAdapter',
    'Labeller',
    'Losses',
    'MovingAverage',
    'Phase',
    'Progress',
    'RoIFeatures',
    'Step',
    'backbones',
    'labellers',
    'layers',
    'losses',
    'necks',
    'views',
    'weights',
]
