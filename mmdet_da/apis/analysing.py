"""What can be measured of a run without target labels."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import DATASETS
from mmengine.registry import DefaultScope
from torch import Tensor
from torch.nn.functional import interpolate

from ..datasets.decoding import decode
from ..errors import InputError
from ..evaluation.domain_distance import embed, proxy_a_distance
from ..evaluation.stability import Found, stability
from ..models.detectors.passes import valid_sizes
from ..models.necks import SpatialAttentionNeck
from ..models.recording import recording
from ..visualization import pictures
from ..visualization.pictures import Detection
from .predicting import Predictor
from .runs import quietly

_MEASURED, _SHOWN = 64, 4  # images of each domain
_AT_LEAST, _SECONDS = 16, 40  # a slow detector measures fewer, but no fewer than this
_COUNTED = 2000  # source images whose objects are counted
_CONFIDENT = 0.5
_ZOOM = 0.8


def analyse(predictor: Predictor) -> dict[str, Any]:
    source_paths, target_paths, objects = _data(predictor)
    features: dict[str, list[np.ndarray]] = dict(source=[], target=[])
    counts = dict(source=0, target=0)
    shown, views, started = [], [], time.perf_counter()
    for number, paths in enumerate(zip(source_paths, target_paths, strict=False)):
        if number >= _AT_LEAST and time.perf_counter() - started > _SECONDS:
            break
        for domain, path in zip(features, paths, strict=True):
            detections, trunk, gates = _look(predictor, path, domain)
            confident = [found for found in detections if found.score >= _CONFIDENT]
            features[domain].append(trunk.mean((1, 2)))
            counts[domain] += len(confident)
        views.append((_as_arrays(detections), _other_view(predictor, path)))  # of the target, which came last
        if number < _SHOWN:
            image = decode(path)
            maps = {name: pictures.data_uri(pictures.heat(image, gate)) for name, gate in gates.items()}
            picture = pictures.data_uri(pictures.draw(image, confident, 480))
            shown.append(dict(name=path.name, picture=picture, maps=maps))
    source, target = (np.stack(features[domain]) for domain in features)
    return dict(
        measured=len(source),
        stability=stability(views, objects),
        distance=proxy_a_distance(source, target),
        embedding=embed(source, target),
        per_image={domain: count / len(source) for domain, count in counts.items()},
        shown=shown,
    )


def stability_of(predictor: Predictor) -> float:
    """The label-free score alone."""
    _, paths, objects = _data(predictor)
    return stability([(_as_arrays(predictor(path)), _other_view(predictor, path)) for path in paths], objects)


def _data(predictor: Predictor) -> tuple[list[Path], list[Path], list[float]]:
    """Images of each domain, the same for every run on that data, and the objects per source image by class."""
    configs = predictor.cfg.train_dataloader.dataset
    if not configs.get('target'):
        raise InputError('This run names no target images, so there is nothing to report on.')
    records = []
    for domain, count in ((configs.source, _COUNTED), (configs.target, _MEASURED)):
        with quietly(), DefaultScope.overwrite_default_scope('mmdet'):
            dataset = DATASETS.build(domain)
        places = np.random.default_rng(0).permutation(len(dataset))[:count]
        records.append([dataset.get_data_info(place) for place in places.tolist()])
    labels = [box['bbox_label'] for record in records[0] for box in record['instances'] if not box['ignore_flag']]
    objects = np.bincount(labels, minlength=len(predictor.classes)) / len(records[0])
    source, target = ([Path(record['img_path']) for record in own[:_MEASURED]] for own in records)
    return source, target, objects.tolist()


def _look(predictor: Predictor, path: Path, domain: str) -> tuple[list[Detection], np.ndarray, dict[str, np.ndarray]]:
    """An image's detections, the backbone's last map (C, H, W), and each attention map (H, W)."""
    model, loaded = predictor.model, predictor.load(path)
    loaded['data_samples'][0].set_metainfo(dict(domain=domain))  # only the target's colours are matched
    gates = {name: part.gate for name, part in model.adapters.items() if isinstance(part, SpatialAttentionNeck)}
    with recording({'': model.detector.backbone, 'input': model.data_preprocessor, **gates}) as seen:
        (detections,) = predictor.detect(loaded)
    batch = seen['input'].output

    def cropped(values: Tensor) -> np.ndarray:
        ((height, width),) = valid_sizes(values, batch['inputs'], batch['data_samples'])
        return values[0, :, :height, :width].float().cpu().numpy()

    return detections, cropped(seen[''].output[-1]), {name: cropped(seen[name].output.sigmoid())[0] for name in gates}


def _other_view(predictor: Predictor, path: Path) -> Found:
    """The detections in the image mirrored and made smaller, put back where they are in the image itself."""
    loaded = predictor.load(path)
    pixels = interpolate(loaded['inputs'][0].flip(2).float()[None], scale_factor=_ZOOM, mode='bilinear')[0]
    (sample,) = loaded['data_samples']
    sample.set_metainfo(dict(img_shape=tuple(pixels.shape[1:]), scale_factor=[_ZOOM * f for f in sample.scale_factor]))
    found = _as_arrays(predictor.detect(dict(loaded, inputs=[pixels]))[0])
    found.boxes[:, [0, 2]] = sample.ori_shape[1] - found.boxes[:, [2, 0]]
    return found


def _as_arrays(detections: Sequence[Detection]) -> Found:
    boxes = np.array([found.box for found in detections]).reshape(-1, 4)
    return Found(boxes, np.array([found.score for found in detections]), np.array([d.label for d in detections]))
