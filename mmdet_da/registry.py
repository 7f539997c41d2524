"""The scope ``mmdet_da``, which mmengine imports by this file's name.

mmengine marks whatever a config inherits through ``_base_ = 'mmdet_da::...'`` with that scope. Each registry here is an
empty child of mmdet's, so that the scope finds exactly what mmdet's does.
"""

import mmdet.registry
from mmengine.registry import Registry

from .upstream.private import locations_of

REGISTRIES = [
    Registry(parent.name, parent=parent, scope='mmdet_da', locations=locations_of(parent) or ['mmdet_da'])
    for parent in vars(mmdet.registry).values()
    if isinstance(parent, Registry) and parent.scope == 'mmdet'
]
