from .context import ContextInstanceDiscriminatorNeck, ContextVectors
from .da_faster import DomainConsistency, ImageDiscriminatorNeck, InstanceDiscriminatorNeck
from .discriminator import DomainDiscriminator
from .gram_style import GramStyleDiscriminatorNeck
from .local_content import LocalContentAlignment
from .spatial_attention import SpatialAttentionNeck
from .strong_weak import GlobalDiscriminatorNeck, LocalDiscriminatorNeck

__all__ = [
    'ContextInstanceDiscriminatorNeck',
    'ContextVectors',
    'DomainConsistency',
    'DomainDiscriminator',
    'GlobalDiscriminatorNeck',
    'GramStyleDiscriminatorNeck',
    'ImageDiscriminatorNeck',
    'InstanceDiscriminatorNeck',
    'LocalContentAlignment',
    'LocalDiscriminatorNeck',
    'SpatialAttentionNeck',
]
