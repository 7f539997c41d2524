"""Pure torch modules: the detector wrapper, its adapters and VGG16."""

from . import backbones, layers, losses, necks, weights
from .adapter import Adapter, Losses, Step, Strength
from .detectors import DomainAdaptiveDetector
from .features import FeatureMap, RoIFeatures
from .necks import DomainDiscriminator

__all__ = [
    'Adapter',
    'DomainAdaptiveDetector',
    'DomainDiscriminator',
    'FeatureMap',
    'Losses',
    'RoIFeatures',
    'Step',
    'Strength',
    'backbones',
    'layers',
    'losses',
    'necks',
    'weights',
]
