"""Where an image's points lie in a view of it."""

from dataclasses import dataclass

import torch
from mmdet.structures import DetDataSample, SampleList
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import box_area, clip_boxes_to_image

_VISIBLE = 0.2  # the least share of an object that still counts as one


@dataclass(frozen=True)
class Geometry:
    """A view's x is ``zoom[0] * x - corner[0]``, and its y likewise. A negative zoom mirrors."""

    zoom: tuple[float, float] = (1.0, 1.0)
    corner: tuple[float, float] = (0.0, 0.0)

    @staticmethod
    def of(sample: DetDataSample) -> 'Geometry':
        """From the image as it was loaded to the view that a sample describes."""
        return sample.get('geometry', Geometry())

    def then(self, later: 'Geometry') -> 'Geometry':
        (x, y), (left, top) = later.zoom, later.corner
        return Geometry((self.zoom[0] * x, self.zoom[1] * y), (self.corner[0] * x + left, self.corner[1] * y + top))

    def to_view(self, boxes: Tensor) -> Tensor:
        return _ordered(boxes * boxes.new_tensor(self.zoom * 2) - boxes.new_tensor(self.corner * 2))

    def view_of(self, sample: DetDataSample, size: tuple[int, int], padded: tuple[int, ...]) -> DetDataSample:
        """The sample of a view of this height and width, without the objects that its window all but misses."""
        sizes = dict(img_shape=size, pad_shape=padded, batch_input_shape=padded)
        view = type(sample)(metainfo=sample.metainfo | sizes | dict(geometry=Geometry.of(sample).then(self)))
        crops = max(map(abs, self.zoom)) > 1 or min(self.corner) > 0
        for key in ('gt_instances', 'ignored_instances'):
            if key not in sample:
                continue
            boxes = self.to_view(sample.get(key).bboxes)
            moved = InstanceData(bboxes=boxes, labels=sample.get(key).labels)
            if crops:
                moved.bboxes = clip_boxes_to_image(boxes, size)
                least = _VISIBLE if key == 'gt_instances' else 0
                moved = moved[box_area(moved.bboxes) > least * box_area(boxes)]
            setattr(view, key, moved)
        return view


def from_views(rois: Tensor, views: SampleList) -> Tensor:
    """Where regions of views, (R, 5) with each image's index first, lie in the images that they are views of."""
    moves = rois.new_tensor([(*own.corner * 2, *own.zoom * 2) for own in map(Geometry.of, views)])
    corners, zooms = moves[rois[:, 0].long()].split(4, 1)
    return torch.cat([rois[:, :1], _ordered((rois[:, 1:] + corners) / zooms)], 1)


def _ordered(boxes: Tensor) -> Tensor:
    first, second = boxes.split(2, 1)
    return torch.cat([torch.minimum(first, second), torch.maximum(first, second)], 1)
