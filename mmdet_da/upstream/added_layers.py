"""mmdet's ResNets can have layers that no ImageNet network has, and that start from an initialisation of their own."""

from torch import nn


def added_layers(backbone: nn.Module) -> set[str]:
    """The names of the deformable convolutions' offsets, and of plug-ins such as context blocks."""
    lists = (
        names for block in backbone.modules() for key, names in vars(block).items() if key.endswith('plugin_names')
    )
    return {'conv_offset', *(name for names in lists for name in names)}
