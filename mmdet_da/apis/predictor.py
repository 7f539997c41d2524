"""A trained detector, ready to run."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
from PIL import Image

from ..datasets.decoding import decode, from_memory, read_header
from ..engine.tiled_prediction import detect_in_tiles
from ..errors import InputError, unknown
from ..prefetching import prefetch
from ..structures import DetectionList, Detections
from .backends import OnnxBackend, TorchBackend
from .runs import Run

AnyImage = str | Path | Image.Image | np.ndarray
"""An array is height × width × 3, in RGB."""


class _Large(NamedTuple):
    """An image that may need tiles. A file is decoded only when its turn has come."""

    image: Path | Image.Image


class Predictor:
    """The detector of a run folder or an export.

    Args:
        checkpoint: Another of the run's checkpoints than its last.
        precision: ``float32``, ``bfloat16`` or ``float16``. By default the quickest that the device computes in.
        device: ``cpu``, ``cuda`` or ``cuda:N``. By default a GPU if there is one that works.
        tiles: ``auto`` searches a large image in tiles if its objects would be too small, and ``off`` never does.

    Attributes:
        threshold: The score from which a detection counts, as ``adapt`` chose it without target labels.
    """

    def __init__(
        self,
        run: str | Path,
        checkpoint: str | Path | None = None,
        precision: str | None = None,
        device: str | None = None,
        tiles: str = 'auto',
    ) -> None:
        if tiles not in ('auto', 'off'):
            raise unknown('choice of tiles', tiles, ('auto', 'off'))
        onnx = None if checkpoint else Run(run).onnx_file()
        self.backend: Any = (
            OnnxBackend(onnx, precision, device) if onnx else TorchBackend(run, checkpoint, precision, device)
        )
        self.classes: list[str] = self.backend.classes
        self.threshold: float = self.backend.threshold
        self.tiling = self.backend.tiling if tiles == 'auto' else None

    @overload
    def __call__(self, image: AnyImage) -> DetectionList: ...
    @overload
    def __call__(self, image: list[AnyImage] | tuple[AnyImage, ...]) -> list[DetectionList]: ...
    def __call__(self, image: Any) -> Any:
        """Returns an image's detections, best first, with boxes in pixels of the upright image; for a list, a list."""
        return list(self.each(image)) if isinstance(image, list | tuple) else next(self.each([image]))

    def each(self, images: Iterable[AnyImage]) -> Iterator[DetectionList]:
        """Yields the same for many images, of which it reads a few ahead."""
        for found in self.outcomes(images):
            if isinstance(found, InputError):
                raise found
            yield found.named(self.classes)

    def outcomes(self, images: Iterable[AnyImage]) -> Iterator[Detections | InputError]:
        """Yields each image's detections as arrays, or what is wrong with its file."""
        # Beside a GPU the next are decoded meanwhile. On a CPU that would only slow it.
        return self._detect((map if self.backend.device.type == 'cpu' else prefetch)(self._load, images))

    def _detect(self, images: Iterable[Any]) -> Iterator[Any]:
        waiting: list[Any] = []
        for loaded in images:
            is_usual = not isinstance(loaded, InputError | _Large)
            waiting += [loaded] * is_usual
            if not is_usual or self.backend.has_enough(waiting):
                yield from self.backend.detect_each(waiting)
                waiting = []
            if not is_usual:
                yield loaded if isinstance(loaded, InputError) else self._detect_large(loaded.image)
        yield from self.backend.detect_each(waiting)

    def _load(self, given: AnyImage) -> Any:
        try:
            image: Path | Image.Image
            if isinstance(given, str | os.PathLike):
                image = Path(given).expanduser()
            elif isinstance(given, Image.Image | np.ndarray):
                image = from_memory(given)
            else:
                raise InputError(f'An image is a path, a PIL image or an RGB array, not a {type(given).__name__}.')
            if self.tiling and self.tiling.concerns((read_header(image) if isinstance(image, Path) else image).size):
                return _Large(image)
            return self.backend.load(image)
        except InputError as error:
            return error

    def _detect_large(self, image: Path | Image.Image) -> Detections | InputError:
        try:
            picture = decode(image) if isinstance(image, Path) else image
            return detect_in_tiles(
                picture, self.backend.tiling, lambda tiles: self._detect(map(self.backend.load, tiles))
            )
        except InputError as error:
            return error
