from .domain_adaptive import DomainAdaptiveDetector

__all__ = ['DomainAdaptiveDetector']
