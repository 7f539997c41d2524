"""Pure torch modules: the detector wrapper, its adapters and VGG16."""

from . import backbones, images, layers, losses, necks, weights
from .adapter import Adapter, Batch, Batches, ImageAdapter, Losses, Step, Strength
from .detectors import DomainAdaptiveDetector
from .features import FeatureMap, RoIFeatures
from .necks import DomainDiscriminator

__all__ = [
    'Adapter',
    'Batch',
    'Batches',
    'DomainAdaptiveDetector',
    'DomainDiscriminator',
    'FeatureMap',
    'ImageAdapter',
    'Losses',
    'RoIFeatures',
    'Step',
    'Strength',
    'backbones',
    'images',
    'layers',
    'losses',
    'necks',
    'weights',
]
