from .dual_domain import DualDomainSampler

__all__ = ['DualDomainSampler']
