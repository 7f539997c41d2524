from .dual_domain import DualDomainSampler, shares_of

__all__ = ['DualDomainSampler', 'shares_of']
