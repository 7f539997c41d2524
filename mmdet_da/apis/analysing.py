"""What can be measured of a run without target labels."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmdet.registry import DATASETS
from mmengine.registry import DefaultScope
from torch import Tensor
from torch.nn.functional import interpolate

from ..config_tree import first
from ..datasets.decoding import decode
from ..datasets.readers import remembering
from ..engine.acceleration import computing_in
from ..errors import InputError
from ..evaluation.domain_distance import embed, proxy_a_distance
from ..evaluation.resemblance import describe, resemblance
from ..evaluation.stability import chances_of, choose_threshold, stability, sureness
from ..models import FeatureMap, Geometry
from ..models.detectors.passes import valid_sizes
from ..structures import SOURCE, TARGET, Detections, Stream
from ..visualization import pictures
from .backends import TorchBackend
from .training import quietly

_MEASURED, _SHOWN = 64, 4  # images of each domain
_LARGE, _FEWEST = 640, 16  # beyond this long side a CPU measures as many pixels, in fewer images
_COUNTED = 2000  # source images whose objects are counted
_CONFIDENT = 0.5
_ZOOM = 0.8


class _Seen(NamedTuple):
    found: Detections
    trunk: np.ndarray
    """The backbone's last map, (C, H, W)."""
    heat_maps: dict[str, np.ndarray]
    described: Tensor | None
    """By a frozen ViT, if the backbone has one: a source image's true boxes, or a target image's detections."""


@remembering()  # tiles and frames last as long as their set
def analyse(backend: TorchBackend) -> dict[str, Any]:
    """Returns what ``analysis.json`` holds. A run with no source has None for what compares the domains."""
    records, objects = _data(backend)
    features: dict[Stream, list[np.ndarray]] = {stream: [] for stream in records}
    described: dict[Stream, list[Tensor]] = {SOURCE: [], TARGET: []}
    counts = {stream.name: 0 for stream in records}
    shown, views = [], []
    for number, own_records in enumerate(zip(*records.values(), strict=False)):
        for stream, record in zip(records, own_records, strict=True):
            seen = _look(backend, record, stream)
            features[stream].append(seen.trunk.mean((1, 2)))
            described[stream] += [] if seen.described is None else [seen.described]
            counts[stream.name] += len(seen.found.above(_CONFIDENT))
        path = Path(record['img_path'])  # of the target, which came last
        views.append((seen.found, _other_view(backend, path)))
        if number < _SHOWN:
            shown.append(_pictures(path, seen, backend.classes))
    both = [np.stack(own) for own in features.values()] if SOURCE in records else None
    chances = [chances_of(*own) for own in views]
    return dict(
        measured=len(views),
        stability=stability(views, objects),
        sureness=sureness(views),
        resemblance=resemblance(described[TARGET], chances, described[SOURCE]) if described[SOURCE] else None,
        threshold=choose_threshold(views),
        distance=both and proxy_a_distance(*both),
        embedding=both and embed(*both),
        per_image={name: count / len(views) for name, count in counts.items()},
        shown=shown,
    )


def _data(backend: TorchBackend) -> tuple[dict[Stream, list[dict[str, Any]]], list[float | None]]:
    """Images of each domain, the same for every run on that data, and the objects per source image by class."""
    configs = backend.cfg.train_dataloader.dataset
    if not configs.get('target'):
        raise InputError('This run names no target images, so there is nothing to report on.')
    records = {}
    for stream, count in ((SOURCE, _COUNTED), (TARGET, _MEASURED)):
        if configs.get(stream.name):
            with quietly(), DefaultScope.overwrite_default_scope('mmdet'):
                dataset = DATASETS.build(configs[stream.name])
            indices = np.random.default_rng(0).permutation(len(dataset))[:count]
            records[stream] = [dataset.get_data_info(index) for index in indices.tolist()]
    size = max(_LARGE, *first(backend.cfg.test_dataloader, 'scale') or [0])
    count = max(_MEASURED * _LARGE**2 // size**2, _FEWEST) if backend.device.type == 'cpu' else _MEASURED
    measured = {stream: own[:count] for stream, own in records.items()}
    if SOURCE not in records:
        return measured, [None] * len(backend.classes)
    labels = [box['bbox_label'] for record in records[SOURCE] for box in _objects(record)]
    return measured, (np.bincount(labels, minlength=len(backend.classes)) / len(records[SOURCE])).tolist()


def _objects(record: dict[str, Any]) -> list[dict[str, Any]]:
    return [box for box in record['instances'] if not box['ignore_flag']]


@torch.inference_mode()
def _look(backend: TorchBackend, record: dict[str, Any], stream: Stream) -> _Seen:
    found, inference_pass, factors, heat_maps = backend.look_inside(Path(record['img_path']), stream)
    trunk, described = inference_pass.trunks[stream.domain][-1], None
    if frozen := getattr(backend.model.detector.backbone, 'frozen_tokens', None):
        with computing_in(backend.precision, backend.model):
            tokens, stride = frozen(inference_pass.batch.images)
        boxes = np.reshape([box['bbox'] for box in _objects(record)], (-1, 4)) if stream.labelled else found.boxes
        described = describe(tokens[0], boxes * factors / stride)
    trunk_map = FeatureMap(trunk, valid_sizes(trunk, inference_pass.batch)).cropped(0).float().cpu().numpy()
    return _Seen(found, trunk_map, heat_maps, described)


def _pictures(path: Path, seen: _Seen, classes: list[str]) -> dict[str, Any]:
    image = decode(path)
    maps = {name: pictures.data_uri(pictures.heat(image, own)) for name, own in seen.heat_maps.items()}
    picture = pictures.data_uri(pictures.draw(image, seen.found.above(_CONFIDENT).named(classes), 480))
    return dict(name=path.name, picture=picture, maps=maps)


def _other_view(backend: TorchBackend, path: Path) -> Detections:
    """The detections in the image mirrored and made smaller, put back where they are in the image itself."""
    loaded = backend.load(path)
    pixels = interpolate(loaded['inputs'][0].flip(2).float()[None], scale_factor=_ZOOM, mode='bilinear')[0]
    (sample,) = loaded['data_samples']
    sample.set_metainfo(dict(img_shape=tuple(pixels.shape[1:]), scale_factor=[_ZOOM * f for f in sample.scale_factor]))
    (found,) = backend.detect(dict(loaded, inputs=[pixels]))  # mmdet undoes the zoom
    mirror = Geometry((-1, 1), (-sample.ori_shape[1], 0))
    return Detections(mirror.to_view(torch.from_numpy(found.boxes)).numpy(), found.scores, found.labels)
