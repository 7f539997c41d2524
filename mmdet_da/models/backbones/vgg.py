"""VGG16 cut in two, as Faster R-CNN uses it: the convolutions as the backbone, fc6 and fc7 in the box head."""

from typing import Any, ClassVar

from mmdet.models.roi_heads import Shared2FCBBoxHead
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

from ...errors import InputError

_BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # channels, convolutions


@MODELS.register_module()
class VGG16(BaseModule):
    """conv1_1 to relu5_3: one feature map of 512 channels at stride 16. Layers are numbered as in torchvision and timm.

    Args:
        frozen_blocks: How many of the first blocks do not train.
    """

    def __init__(self, frozen_blocks: int = 2, init_cfg: dict[str, Any] | None = None) -> None:
        super().__init__(init_cfg or dict(type='Kaiming', layer='Conv2d'))
        self.features = nn.Sequential()
        self.taps: dict[str, str] = {}
        width = 3
        for block, (channels, convolutions) in enumerate(_BLOCKS, start=1):
            if block > 1:
                self.features.append(nn.MaxPool2d(2))
            for layer in range(1, convolutions + 1):
                self.features.append(nn.Conv2d(width, channels, 3, padding=1).requires_grad_(block > frozen_blocks))
                self.features.append(nn.ReLU(inplace=True))
                self.taps[f'relu{block}_{layer}'] = self.taps[f'block{block}'] = f'features.{len(self.features) - 1}'
                width = channels
        self.taps.update(stem=self.taps['relu1_1'])
        self.taps.update(low=self.taps['relu3_2'], mid=self.taps['relu4_2'], high=self.taps['relu5_3'])

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (self.features(images),)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        # mmengine's `Pretrained` would only warn, and train from random weights.
        if not prefix and state_dict.keys().isdisjoint(self.state_dict()):
            raise InputError(f'The weights file matches no key of VGG16. It starts with {list(state_dict)[:3]}.')
        super()._load_from_state_dict(state_dict, prefix, *args)


@MODELS.register_module()
class VGG16BBoxHead(Shared2FCBBoxHead):
    """fc6 and fc7, each with ReLU and dropout, then the classifier and the regressor."""

    pretrained_names: ClassVar = {
        'shared_fcs.0': ('pre_logits.fc1', 'classifier.0'),
        'shared_fcs.1': ('pre_logits.fc2', 'classifier.3'),
    }

    def __init__(
        self, fc_out_channels: int = 4096, dropout: float = 0.5, init_cfg: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(fc_out_channels=fc_out_channels, **kwargs)
        self.relu = nn.Sequential(nn.ReLU(), nn.Dropout(dropout))
        if init_cfg:
            # In place of the random start of fc6 and fc7, which comes last; the predictors keep theirs.
            self.init_cfg[-1] = init_cfg
