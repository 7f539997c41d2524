"""Running a trained detector on images."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.config import Config
from mmengine.dataset import Compose
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from tqdm import tqdm

from ..datasets import read_images
from ..errors import InputError
from ..upstream.pickled_checkpoints import load_file
from ..upstream.unreadable_images import run_pipeline
from ..visualization.pictures import Detection, draw, open_upright
from .recipe import drop_pretraining
from .runs import Run


def inference_pipeline(cfg: Config) -> list[dict[str, Any]]:
    return [step for step in cfg.test_dataloader.dataset.pipeline if step['type'] != 'LoadAnnotations']


class Predictor:
    """The detector of a run folder or an export, in float32 on the best device."""

    def __init__(self, run: str | Path) -> None:
        self.cfg = Run(run).config()
        stored = load_file(Run(run).checkpoint())
        self.classes: list[str] = list(stored['meta']['dataset_meta']['classes'])
        drop_pretraining(self.cfg.model)
        with DefaultScope.overwrite_default_scope('mmdet'):
            model = revert_sync_batchnorm(MODELS.build(self.cfg.model))
            self.pipeline = Compose(inference_pipeline(self.cfg))
        model.load_state_dict(stored['state_dict'])
        self.model = model.to(get_device()).eval()

    def __call__(self, image: str | Path) -> list[Detection]:
        """Best first, with boxes in pixels of the upright image."""
        return self.detect(self.prepare(image))

    def prepare(self, image: str | Path) -> dict[str, Any]:
        item = run_pipeline(self.pipeline, dict(img_path=str(image), img_id=0))
        return self.model.data_preprocessor({key: [value] for key, value in item.items()}, False)

    @torch.no_grad()
    def detect(self, batch: dict[str, Any]) -> list[Detection]:
        found = self.model(**batch, mode='predict')[0].pred_instances
        rows = zip(found.labels.tolist(), found.scores.tolist(), found.bboxes.tolist(), strict=True)
        detections = [Detection(self.classes[label], label, score, box) for label, score, box in rows]
        return sorted(detections, key=lambda detection: -detection.score)


def predict(run: str | Path, images: str | Path, out: str | Path, score: float = 0.3) -> list[dict[str, Any]]:
    """Writes ``predictions.json`` with every detection, and pictures with those that score ``score`` or more."""
    given, folder = (Path(path).expanduser().absolute() for path in (images, out))
    found = read_images(given, split=None)
    if given.is_dir() and given.resolve().is_relative_to(folder.resolve() / 'pictures'):
        raise InputError(f'The pictures would overwrite the images in {given}. Choose another output folder.')
    predictor, root = Predictor(run), given if given.is_dir() else given.parent
    # The output folder may lie among the images, with an earlier call's pictures in it.
    places = [p for p in range(len(found)) if given.is_file() or not found.path(p).is_relative_to(folder / 'pictures')]
    records = []
    progress = tqdm(places, unit='image', disable=None, leave=False)
    for place, name in zip(progress, _picture_names(map(found.path, places), root), strict=True):
        path, (width, height) = found.path(place), found.sizes[place].tolist()
        detections, picture = predictor(path), folder / 'pictures' / name
        if picture.resolve() == path.resolve():
            raise InputError(f'The picture would overwrite the image {path}. Choose another output folder.')
        picture.parent.mkdir(parents=True, exist_ok=True)
        draw(open_upright(path), [d for d in detections if d.score >= score]).save(picture, quality=90)
        listed = [
            {'class': d.name, 'score': round(d.score, 4), 'box': [round(x, 2) for x in d.box]} for d in detections
        ]
        records.append(dict(image=str(path), picture=f'pictures/{name}', width=width, height=height, detections=listed))
    (folder / 'predictions.json').write_text(json.dumps(records) + '\n', encoding='utf-8')
    return records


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
