from .hybrid_vit import HybridViT
from .vgg import VGG16, VGG16BBoxHead

__all__ = ['VGG16', 'HybridViT', 'VGG16BBoxHead']
