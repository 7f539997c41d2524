"""Builds mmdet's pipelines on this package's decoder. A config keeps mmdet's own names, so stock tools can read it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import LoadImageFromFile
from mmdet.datasets.transforms import Resize
from mmengine.dataset import Compose
from PIL import Image

from ..errors import InputError
from ..upstream.thin_images import ThinImageResize
from .decoding import decode


class DecodeImage(LoadImageFromFile):
    """Loads an image with ``decode``, and checks that it still has the size that its labels are for.

    A ``picture`` among its inputs is one that has been decoded already.
    """

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        picture = results.pop('picture', None) or decode(Path(results['img_path']))
        expected = results.get('width', picture.width), results.get('height', picture.height)
        if picture.size != expected:
            raise resized(results['img_path'], picture.size, expected)
        image = cv2.cvtColor(np.asarray(picture), cv2.COLOR_RGB2BGR)
        results['img'] = image.astype(np.float32) if self.to_float32 else image
        results['img_shape'] = results['ori_shape'] = image.shape[:2]
        return results


def resized(path: str | Path, size: Sequence[int], stated: Sequence[int]) -> InputError:
    return InputError(
        f'{path} is {size[0]}×{size[1]}, but its labels are for {stated[0]}×{stated[1]}. '
        'Was it resized after labelling?'
    )


def without_labels(steps: Sequence[Any]) -> list[Any]:
    return [step for step in steps if step['type'] != 'LoadAnnotations']


def load_one(pipeline: Compose, image: Path | Image.Image) -> dict[str, list[Any]]:
    """Returns a batch of this one image, as a loader would."""
    if isinstance(image, Path):
        item = pipeline(dict(img_path=str(image), img_id=0))
    elif isinstance(pipeline.transforms[0], DecodeImage):
        item = pipeline(dict(img_path='', picture=image, img_id=0))
    else:
        raise InputError("This detector's pipeline loads images in a way of its own, so it takes only paths.")
    return {key: [value] for key, value in item.items()}


def build_pipeline(steps: Sequence[Any]) -> Compose:
    pipeline = Compose(steps)
    for step in pipeline.transforms:
        if type(step) is LoadImageFromFile and step.color_type == 'color' and not step.backend_args:
            step.__class__ = DecodeImage
        elif type(step) is Resize:
            step.__class__ = ThinImageResize
    return pipeline
