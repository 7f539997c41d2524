"""Strong augmentation of a whole batch, on its device. Shapes: N images of H × W pixels."""

import math
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor
from torch.nn import functional

from ...errors import InputError
from ..adapter import ImageAdapter
from ..geometry import Geometry
from ..step import Batch, Batches, Step

_PAD_TO = 32


@MODELS.register_module()
class StrongView(ImageAdapter):
    """What the student sees: zoomed, recoloured, blurred, noisy and partly masked.

    All streams are treated alike, so that no discriminator can tell them apart by their augmentation.

    Args:
        zoom: The range of a batch's magnification, drawn on a log scale. An enlarged image is cropped to its old size.
        colour: The most by which brightness, contrast, saturation and tint change, as a share.
        hue: The most by which hue turns, as a share of the circle.
        grey: The chance that an image loses its colour.
        blur: The largest Gaussian deviation in pixels. Half of the images are blurred.
        noise: The largest deviation of added noise, as a share of the image's own. Half of the images get some.
        mask: The share of cells that are blanked in half of the images (Hoyer et al., 2023).
        cells: Cells along the long side.
    """

    order = 1
    needs_target = False

    def __init__(
        self,
        *,
        zoom: tuple[float, float] = (0.5, 2.0),
        colour: float = 0.4,
        hue: float = 0.1,
        grey: float = 0.1,
        blur: float = 1.5,
        noise: float = 0.1,
        mask: float = 0.3,
        cells: int = 24,
        **adapter: Any,
    ) -> None:
        super().__init__(**adapter)
        if not 0 < zoom[0] <= zoom[1]:
            raise InputError(f'A zoom is a smallest and a largest factor above 0, not {zoom}.')
        self.zoom, self.colour, self.hue, self.grey = zoom, colour, hue, grey
        self.blur, self.noise, self.mask, self.cells = blur, noise, mask, cells

    @torch.no_grad()
    def prepare(self, batches: Batches, step: Step) -> Batches:
        zoom = self.zoom[0] * (self.zoom[1] / self.zoom[0]) ** torch.rand(()).item()
        with torch.autocast(next(iter(batches.values())).images.device.type, enabled=False):
            return {name: self._distorted(_zoomed(batch, zoom)) for name, batch in batches.items()}

    def _distorted(self, batch: Batch) -> Batch:
        mean, deviation = (moment[..., None, None] for moment in batch.pixels.moments())
        contrast, valid, count = deviation.mean(1, keepdim=True), batch.pixels.valid, len(mean)

        def per_image(values: Tensor) -> Tensor:
            return values.to(mean).view(count, -1, 1, 1)

        images = (batch.images - mean) * valid
        images = (self._colour_matrices(count).to(mean) @ images.flatten(2)).view_as(images)
        if self.blur:
            images = _blurred(images, (_uniform(count, 0, self.blur) * _chance(count, 0.5)).to(mean))
        if self.noise:
            level = per_image(_uniform(count, 0, self.noise) * _chance(count, 0.5))
            images.addcmul_(_noise_like(images), contrast * level)
        if self.mask:
            images *= self._kept_cells(images)
        shift = _uniform((count, 1), -1, 1) * 2 + _uniform((count, 3), -1, 1)
        images += mean + contrast * per_image(shift * self.colour / 2)
        return Batch(images * valid, batch.samples)

    def _colour_matrices(self, count: int) -> Tensor:
        """(N, 3, 3): the part of a colour that is off the grey axis is turned and scaled, then each channel is."""
        shape, low, high = (count, 1, 1), 1 - self.colour, 1 + self.colour
        to_grey = torch.full((3, 3), 1 / 3)
        quarter_turn = torch.tensor([[0.0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
        angle = _uniform(shape, -self.hue, self.hue) * 2 * math.pi
        turned = angle.cos() * (torch.eye(3) - to_grey) + angle.sin() * quarter_turn
        saturation = _uniform(shape, low, high) * ~_chance(shape, self.grey)
        gains = _uniform(shape, low, high) * (1 + _uniform((count, 3, 1), -self.colour, self.colour) / 2)
        return gains * (to_grey + saturation * turned)

    def _kept_cells(self, images: Tensor) -> Tensor:
        count, _, height, width = images.shape
        side = max(height, width) / self.cells
        blank = _chance((count, 1, math.ceil(height / side), math.ceil(width / side)), self.mask)
        return functional.interpolate((~(blank & _chance((count, 1, 1, 1), 0.5))).to(images), (height, width))


def _uniform(shape: Any, low: float, high: float) -> Tensor:
    return torch.rand(shape) * (high - low) + low


def _chance(shape: Any, probability: float) -> Tensor:
    return torch.rand(shape) < probability


def _noise_like(images: Tensor) -> Tensor:
    """Of deviation 1. Uniform noise is drawn several times as fast as Gaussian."""
    return torch.empty_like(images).uniform_(-math.sqrt(3), math.sqrt(3))


def _blurred(images: Tensor, deviations: Tensor, radius: int = 4) -> Tensor:
    offsets = torch.arange(-radius, radius + 1, device=images.device)
    kernels = (-0.5 * (offsets / deviations[:, None].clamp(min=0.01)).square()).softmax(1).repeat_interleave(3, 0)
    planes = images.flatten(0, 1)[None]
    planes = functional.conv2d(planes, kernels[:, None, None], padding=(0, radius), groups=len(kernels))
    planes = functional.conv2d(planes, kernels[:, None, :, None], padding=(radius, 0), groups=len(kernels))
    return planes.reshape(images.shape)


def _zoomed(batch: Batch, zoom: float) -> Batch:
    """Magnifies a batch. No image grows: of an enlarged one, a window of its old size is kept."""
    whole = functional.interpolate(batch.pixels.masked(), scale_factor=zoom, mode='bilinear')
    shapes = [[max(int(side * min(zoom, 1)), 1) for side in sample.img_shape[:2]] for sample in batch.samples]
    padded = tuple(-(-max(sides) // _PAD_TO) * _PAD_TO for sides in zip(*shapes, strict=True))
    images, samples = whole.new_zeros(*whole.shape[:2], *padded), []
    for image, zoomed, sample, (height, width) in zip(images, whole, batch.samples, shapes, strict=True):
        top, left = (int(torch.randint(max(int(side * zoom) - side, 0) + 1, ())) for side in (height, width))
        image[:, :height, :width] = zoomed[:, top : top + height, left : left + width]
        samples.append(Geometry((zoom, zoom), (left, top)).view_of(sample, (height, width), padded))
    return Batch(images, samples)
