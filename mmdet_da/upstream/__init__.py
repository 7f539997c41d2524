"""The only place that knows a quirk of mmdet, mmengine or mmcv: one file per quirk, with its reason."""

from . import config_lookup, operators, pickled_checkpoints

operators.install()
config_lookup.install()
pickled_checkpoints.install()
