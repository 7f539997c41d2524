"""A trained detector, ready to run."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, overload

import numpy as np
import torch
from mmdet.registry import MODELS
from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from PIL import Image

from ..checkpoints import check_same_detector, classes_of, say_if_unfinished, weights_of
from ..datasets.decoding import from_memory
from ..datasets.pipelines import DecodeImage, build_pipeline
from ..devices import choose_device
from ..engine.acceleration import Loaded, accelerate, batch_is_full, computing_in, convert_weights, run_batched
from ..errors import InputError
from ..evaluation.stability import USUAL_THRESHOLD
from ..models import DomainAdaptiveDetector
from ..prefetching import prefetch
from ..seeding import restoring_generators
from ..structures import DetectionList, Detections
from ..upstream.pickled_checkpoints import load_file
from ..upstream.process_state import without_library_warnings
from .recipe import drop_pretraining
from .runs import Run

AnyImage = str | Path | Image.Image | np.ndarray
"""An array is height × width × 3, in RGB."""


def inference_pipeline(cfg: Config) -> list[dict[str, Any]]:
    loader = cfg.test_dataloader[0] if isinstance(cfg.test_dataloader, list) else cfg.test_dataloader
    return [step for step in loader.dataset.pipeline if step['type'] != 'LoadAnnotations']


def load_model(cfg: Config, checkpoint: str | Path) -> tuple[DomainAdaptiveDetector, dict[str, Any]]:
    """Returns the trained model on the CPU, around a stock detector too, and what else its checkpoint holds."""
    stored = load_file(checkpoint)
    say_if_unfinished(stored, checkpoint)
    drop_pretraining(cfg.model)
    config = cfg.model if 'detector' in cfg.model else dict(type='DomainAdaptiveDetector', detector=cfg.model)
    with DefaultScope.overwrite_default_scope('mmdet'), restoring_generators(), without_library_warnings():
        model = revert_sync_batchnorm(MODELS.build(config))
    weights = weights_of(stored, checkpoint)
    check_same_detector(weights, model, checkpoint)
    if missing := model.load_state_dict(weights, strict=False).missing_keys:
        raise InputError(f'{checkpoint} is not of the config beside it: it lacks the weight {missing[0]}.')
    return model.eval(), stored


class Predictor:
    """The detector of a run folder or an export.

    Args:
        checkpoint: Another of the run's checkpoints than its last.
        precision: ``float32``, ``bfloat16`` or ``float16``. By default the quickest that the device computes in.
        device: ``cpu``, ``cuda`` or ``cuda:N``. By default a GPU if there is one that works.

    Attributes:
        threshold: The score from which a detection counts, as ``adapt`` chose it without target labels.
    """

    def __init__(
        self,
        run: str | Path,
        checkpoint: str | Path | None = None,
        precision: str | None = None,
        device: str | None = None,
    ) -> None:
        self.cfg, self.device = Run(run).config(), choose_device(device)
        self.checkpoint = Path(checkpoint or Run(run).checkpoint())
        model, stored = load_model(self.cfg, self.checkpoint)
        self.model, self.classes = model.deploy()[0].to(self.device), classes_of(stored)
        self.threshold = Run(run).threshold() or (stored.get('meta') or {}).get('threshold') or USUAL_THRESHOLD
        self.precision = accelerate(self.model, precision)
        convert_weights(self.model, self.precision)
        with DefaultScope.overwrite_default_scope('mmdet'):
            self.pipeline = build_pipeline(inference_pipeline(self.cfg))

    @overload
    def __call__(self, image: AnyImage) -> DetectionList: ...
    @overload
    def __call__(self, image: list[AnyImage] | tuple[AnyImage, ...]) -> list[DetectionList]: ...
    def __call__(self, image: Any) -> Any:
        """Returns an image's detections, best first, with boxes in pixels of the upright image; for a list, a list."""
        if isinstance(image, list | tuple):
            return list(self.each(image))
        return self.detect(self.load(image))[0].named(self.classes)

    def each(self, images: Iterable[AnyImage]) -> Iterator[DetectionList]:
        """Yields the same for many images, of which it reads a few ahead."""
        for found in self.outcomes(images):
            if isinstance(found, InputError):
                raise found
            yield found.named(self.classes)

    def outcomes(self, images: Iterable[AnyImage]) -> Iterator[Detections | InputError]:
        """Yields each image's detections as arrays, or what is wrong with its file."""
        waiting: list[Loaded] = []
        # Beside a GPU the next are decoded meanwhile. On a CPU that would only slow it.
        for loaded in (map if self.device.type == 'cpu' else prefetch)(self._try_to_load, images):
            if not isinstance(loaded, InputError):
                waiting.append(loaded)
            if isinstance(loaded, InputError) or batch_is_full(waiting):
                yield from (found for (found,) in run_batched(self.detect, waiting, self.model))
                waiting = []
            if isinstance(loaded, InputError):
                yield loaded
        yield from (found for (found,) in run_batched(self.detect, waiting, self.model))

    def load(self, image: AnyImage) -> Loaded:
        """Returns a batch of this one image."""
        if isinstance(image, str | os.PathLike):
            item = self.pipeline(dict(img_path=str(Path(image).expanduser()), img_id=0))
        elif not isinstance(image, Image.Image | np.ndarray):
            raise InputError(f'An image is a path, a PIL image or an RGB array, not a {type(image).__name__}.')
        elif not isinstance(self.pipeline.transforms[0], DecodeImage):
            raise InputError("This detector's pipeline loads images in a way of its own, so it takes only paths.")
        else:
            item = self.pipeline(dict(img_path='', picture=from_memory(image), img_id=0))
        return {key: [value] for key, value in item.items()}

    @torch.inference_mode()
    def detect(self, loaded: Loaded) -> list[Detections]:
        with computing_in(self.precision, self.model):
            return [Detections.of(sample.pred_instances) for sample in self.model.test_step(loaded)]

    def _try_to_load(self, image: AnyImage) -> Loaded | InputError:
        try:
            return self.load(image)
        except InputError as error:
            return error
