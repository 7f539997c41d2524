"""ImageNet weights by name."""

from pathlib import Path

from mmdet.registry import WEIGHT_INITIALIZERS
from mmengine.logging import print_log
from mmengine.registry import WEIGHT_INITIALIZERS as ROOT_INITIALIZERS
from torch import Tensor, nn

from ..errors import InputError
from ..upstream.added_layers import added_layers
from ..upstream.pickled_checkpoints import load_file

_FILE_SUFFIXES = ('.safetensors', '.pth', '.pt', '.bin')


@ROOT_INITIALIZERS.register_module()
@WEIGHT_INITIALIZERS.register_module()
class ImageNetWeights:
    """An ``init_cfg`` that fills a module with pretrained weights, or fails: none of their layers is left random.

    A module whose layers have other names in the file lists them in ``pretrained_names``, from its own name for a layer
    to the file's possible ones. Only those layers are then loaded.

    Args:
        weights: A timm name such as ``resnet18.tv_in1k``, fetched from huggingface.co once, or a file.
    """

    def __init__(self, weights: str) -> None:
        self.weights = weights

    def __call__(self, module: nn.Module) -> None:
        print_log(f'{type(module).__name__}: loaded {self.fill(module)} tensors from {self.weights}', logger='current')

    def fill(self, module: nn.Module) -> int:
        """Returns how many tensors it has loaded."""
        stored = self._read()
        renamed: dict[str, tuple[str, ...]] | None = getattr(module, 'pretrained_names', None)
        found, missing, added = {}, [], added_layers(module)
        for key, own in module.state_dict().items():
            layer, _, kind = key.rpartition('.')
            if (
                kind == 'num_batches_tracked'
                or (renamed and layer not in renamed)
                or added.intersection(key.split('.'))
            ):
                continue
            candidates = map(stored.get, [f'{name}.{kind}' for name in renamed[layer]] if renamed else [key])
            value = next((value for value in candidates if value is not None and value.numel() == own.numel()), None)
            if value is None:
                missing.append(key)
            else:
                found[key] = value.reshape(own.shape)  # timm keeps VGG's fc6 and fc7 as convolutions
        if missing:
            raise InputError(
                f'{self.weights} does not fit {type(module).__name__}: it has nothing of the right size for '
                f'{len(missing)} of {len(missing) + len(found)} weights, such as {missing[0]}.'
            )
        module.load_state_dict(found, strict=False)
        return len(found)

    def _read(self) -> dict[str, Tensor]:
        path = Path(self.weights if self.weights.endswith(_FILE_SUFFIXES) else self._download()).expanduser()
        if not path.is_file():
            raise InputError(f'{path}: no such weights file.')
        stored = load_file(path)
        return stored.get('state_dict', stored)

    def _download(self) -> str:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache  # slow to import, and seldom needed

        where = f'timm/{self.weights}', 'model.safetensors'
        cached = try_to_load_from_cache(*where)
        try:
            return cached if isinstance(cached, str) else hf_hub_download(*where)
        except OSError as error:
            raise InputError(
                f'Could not download the weights {self.weights!r} from huggingface.co. '
                'Check the name and the connection, or give the path of a weights file in its place.'
            ) from error
