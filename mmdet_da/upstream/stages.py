"""Backbones whose stages cannot be told by their strides: they pass on tokens, or several maps at once."""

from typing import Any

from mmdet.models.backbones import HRNet, PyramidVisionTransformer, SwinTransformer


def stage_paths(backbone: Any) -> list[str] | None:
    """The module that ends each stage, or None for any other backbone."""
    if isinstance(backbone, SwinTransformer):
        return [f'stages.{index}.blocks.{len(stage.blocks) - 1}' for index, stage in enumerate(backbone.stages)]
    if isinstance(backbone, PyramidVisionTransformer):
        return [f'layers.{index}.2' for index in range(len(backbone.layers))]
    if isinstance(backbone, HRNet):
        return ['layer1', 'stage2', 'stage3', 'stage4']
    return None
