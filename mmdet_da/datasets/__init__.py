"""Readers, the two-domain data set and its sampler."""

from .benchmarks import BenchmarkDomain
from .demo import DemoDomain
from .domains import DomainDataset
from .image_set import ImageSet
from .readers import read_images, read_labelled
from .samplers import DualDomainSampler
from .streams import DualDomainDataset

__all__ = [
    'BenchmarkDomain',
    'DemoDomain',
    'DomainDataset',
    'DualDomainDataset',
    'DualDomainSampler',
    'ImageSet',
    'read_images',
    'read_labelled',
]
