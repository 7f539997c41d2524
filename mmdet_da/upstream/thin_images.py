"""mmcv rounds the short side of a thin strip down to no pixels, and a backbone's pooling needs a few."""

from typing import Any

import mmcv
from mmdet.datasets.transforms import Resize

THINNEST = 16


class ThinImageResize(Resize):
    """Stretches a side that would come out thinner than ``THINNEST``. Boxes follow, since each axis has its factor."""

    def _resize_img(self, results: dict[str, Any]) -> None:
        self.resize_image(results)

    def resize_image(self, results: dict[str, Any]) -> None:
        height, width = results['img'].shape[:2]
        size = mmcv.rescale_size((width, height), results['scale'])
        if not self.keep_ratio or min(size) >= THINNEST:
            return super()._resize_img(results)
        size = tuple(max(side, THINNEST) for side in size)
        image, *factors = mmcv.imresize(results['img'], size, True, self.interpolation, backend=self.backend)
        results.update(img=image, img_shape=image.shape[:2], scale_factor=tuple(factors), keep_ratio=True)
