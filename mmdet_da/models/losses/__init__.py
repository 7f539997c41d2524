from .domain import entropy, focal_domain_loss, least_squares_domain_loss
from .style import STYLE_DISTANCES

__all__ = ['STYLE_DISTANCES', 'entropy', 'focal_domain_loss', 'least_squares_domain_loss']
