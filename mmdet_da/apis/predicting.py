"""Running a trained detector on images."""

import json
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from mmengine.structures import InstanceData
from tqdm import tqdm

from ..datasets import read_images
from ..datasets.decoding import decode
from ..datasets.pipelines import build_pipeline
from ..engine.tuning import Loaded, are_enough, computing_in, convert_weights, together, tune
from ..errors import InputError
from ..files import write_text
from ..upstream.pickled_checkpoints import load_file
from ..visualization.pictures import Detection, draw
from .recipe import drop_pretraining
from .runs import Run

_THREADS = min(os.cpu_count() or 1, 8)


def inference_pipeline(cfg: Config) -> list[dict[str, Any]]:
    return [step for step in cfg.test_dataloader.dataset.pipeline if step['type'] != 'LoadAnnotations']


def load_model(cfg: Config, checkpoint: str | Path) -> tuple[Any, list[str]]:
    """The trained model on the CPU, and its classes."""
    stored = load_file(checkpoint)
    drop_pretraining(cfg.model)
    with DefaultScope.overwrite_default_scope('mmdet'):
        model = revert_sync_batchnorm(MODELS.build(cfg.model))
    model.load_state_dict(stored['state_dict'])
    return model.eval(), list(stored['meta']['dataset_meta']['classes'])


class Predictor:
    """The detector of a run folder or an export, on the best device.

    Args:
        checkpoint: Another of the run's checkpoints than its last.
        precision: ``float32``, ``bfloat16`` or ``float16``. By default the quickest that the device computes in.
    """

    def __init__(self, run: str | Path, checkpoint: str | Path | None = None, precision: str | None = None) -> None:
        self.cfg = Run(run).config()
        model, self.classes = load_model(self.cfg, checkpoint or Run(run).checkpoint())
        self.model = getattr(model, 'final', model).to(get_device())
        self.precision = tune(self.model, precision)
        convert_weights(self.model, self.precision)
        with DefaultScope.overwrite_default_scope('mmdet'):
            self.pipeline = build_pipeline(inference_pipeline(self.cfg))

    def __call__(self, image: str | Path) -> list[Detection]:
        """Best first, with boxes in pixels of the upright image."""
        return self.detect(self.load(image))[0]

    def each(self, images: Iterable[str | Path]) -> Iterator[list[Detection]]:
        """The same for many images, of which it reads a few ahead."""
        waiting: list[Loaded] = []
        # Beside a GPU the next are decoded meanwhile. On a CPU that would only slow it.
        for loaded in (map if get_device() == 'cpu' else _ahead)(self.load, images):
            waiting.append(loaded)
            if are_enough(waiting):
                yield from chain(*together(self.detect, waiting, self.model))
                waiting = []
        yield from chain(*together(self.detect, waiting, self.model))

    def load(self, image: str | Path) -> Loaded:
        """A batch of this one image."""
        item = self.pipeline(dict(img_path=str(image), img_id=0))
        return {key: [value] for key, value in item.items()}

    @torch.inference_mode()
    def detect(self, loaded: Loaded) -> list[list[Detection]]:
        with computing_in(self.precision, self.model):
            return [self._listed(sample.pred_instances) for sample in self.model.test_step(loaded)]

    def _listed(self, found: InstanceData) -> list[Detection]:
        rows = zip(found.labels.tolist(), found.scores.tolist(), found.bboxes.tolist(), strict=True)
        detections = [Detection(self.classes[label], label, score, box) for label, score, box in rows]
        return sorted(detections, key=lambda detection: -detection.score)


def predict(
    run: str | Path, images: str | Path, out: str | Path, score: float = 0.3, precision: str | None = None
) -> list[dict[str, Any]]:
    """Writes ``predictions.json`` with every detection, and pictures with those that score ``score`` or more."""
    given, folder = (Path(path).expanduser().absolute() for path in (images, out))
    found = read_images(given, split=None)
    if given.is_dir() and given.resolve().is_relative_to(folder.resolve() / 'pictures'):
        raise InputError(f'The pictures would overwrite the images in {given}. Choose another output folder.')
    predictor, root = Predictor(run, precision=precision), given if given.is_dir() else given.parent
    # The output folder may lie among the images, with an earlier call's pictures in it.
    places = [p for p in range(len(found)) if given.is_file() or not found.path(p).is_relative_to(folder / 'pictures')]
    paths = [found.path(place) for place in places]

    def record(job: tuple[int, str, list[Detection]]) -> dict[str, Any]:
        place, name, detections = job
        path, picture, (width, height) = found.path(place), folder / 'pictures' / name, found.sizes[place].tolist()
        if picture.resolve() == path.resolve():
            raise InputError(f'The picture would overwrite the image {path}. Choose another output folder.')
        picture.parent.mkdir(parents=True, exist_ok=True)
        draw(decode(path), [d for d in detections if d.score >= score]).save(picture, quality=90)
        listed = [
            {'class': d.name, 'score': round(d.score, 4), 'box': [round(x, 2) for x in d.box]} for d in detections
        ]
        return dict(image=str(path), picture=f'pictures/{name}', width=width, height=height, detections=listed)

    jobs = zip(places, _picture_names(paths, root), predictor.each(paths), strict=True)
    records = list(tqdm(_ahead(record, jobs), total=len(paths), unit='image', disable=None, leave=False))
    write_text(folder / 'predictions.json', json.dumps(records) + '\n')
    return records


def _ahead(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """``map`` in other threads, a few items ahead of its reader. ``Executor.map`` would hold every result."""
    with ThreadPoolExecutor(_THREADS) as pool:
        waiting: deque[Future[Any]] = deque()
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > _THREADS:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def _picture_names(paths: Iterable[Path], root: Path) -> Iterator[str]:
    """Each image's path below ``root``, as a JPEG; never outside the output folder, and never the same twice."""
    taken = set()
    for path in paths:
        inside = path.is_relative_to(root) and '..' not in path.relative_to(root).parts
        stem = (path.relative_to(root) if inside else Path(path.name)).with_suffix('').as_posix()
        name, copy = f'{stem}.jpg', 1
        while name.casefold() in taken:
            copy += 1
            name = f'{stem}-{copy}.jpg'
        taken.add(name.casefold())
        yield name
