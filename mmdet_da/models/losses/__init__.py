from .domain import focal_domain_loss

__all__ = ['focal_domain_loss']
