"""The only place that knows a quirk or a private name of mmdet, mmengine, mmcv or torch, each with its reason."""

from . import config_lookup, method_bases, operators, pickled_checkpoints, trackers

__all__ = ['trackers']

operators.install()
config_lookup.install()
method_bases.install()
pickled_checkpoints.install()
