from .discriminator import DomainDiscriminator
from .gram_style import GramStyleDiscriminatorNeck
from .spatial_attention import SpatialAttentionNeck

__all__ = ['DomainDiscriminator', 'GramStyleDiscriminatorNeck', 'SpatialAttentionNeck']
