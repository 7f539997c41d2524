"""mmcv's loader reports an image that it cannot decode with an ``assert``."""

from collections.abc import Callable
from typing import Any

from ..errors import InputError


def run_pipeline(pipeline: Callable[[dict[str, Any]], Any], item: dict[str, Any]) -> Any:
    try:
        return pipeline(item)
    except AssertionError as error:
        if 'failed to load image' not in str(error):
            raise
        raise InputError(f'{item["img_path"]} cannot be decoded. Is it cut short?') from None
