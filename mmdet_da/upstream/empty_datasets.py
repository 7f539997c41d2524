"""mmengine's data sets end in a bare NumPy error when their filter leaves no image."""

from typing import Any

from mmdet.registry import DATASETS

from ..errors import InputError


def build_dataset(config: dict[str, Any]) -> Any:
    try:
        return DATASETS.build(config)
    except ValueError as error:
        if 'need at least one array' not in str(error):
            raise
    unfiltered = DATASETS.build(dict(config, lazy_init=True))
    raise InputError(
        f'{unfiltered.ann_file}: filter_cfg={config.get("filter_cfg")} leaves none of its '
        f'{len(unfiltered.load_data_list())} images.'
    )
