"""``_base_ = 'package::...'`` works only for the packages in a table of mmengine's."""

from mmengine.config.utils import MODULE2PACKAGE


def install() -> None:
    MODULE2PACKAGE['mmdet_da'] = 'mmdet_da'
