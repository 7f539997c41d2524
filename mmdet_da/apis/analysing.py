"""What can be measured of a run without target labels."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.registry import DATASETS
from mmengine.registry import DefaultScope
from torch.nn.functional import interpolate

from ..config_tree import first
from ..datasets.decoding import decode
from ..engine.acceleration import computing_in
from ..errors import InputError
from ..evaluation.domain_distance import embed, proxy_a_distance
from ..evaluation.stability import choose_threshold, stability, sureness
from ..models import FeatureMap, Geometry
from ..models.detectors.passes import valid_sizes
from ..structures import SOURCE, TARGET, Detections, Stream
from ..visualization import pictures
from .predictor import Predictor
from .training import quietly

_MEASURED, _SHOWN = 64, 4  # images of each domain
_LARGE, _FEWER = 1024, 16  # a CPU measures fewer of a long side over this
_COUNTED = 2000  # source images whose objects are counted
_CONFIDENT = 0.5
_ZOOM = 0.8


def analyse(predictor: Predictor) -> dict[str, Any]:
    """Returns what ``analysis.json`` holds. A run with no source has None for what compares the domains."""
    paths, objects = _data(predictor)
    features: dict[str, list[np.ndarray]] = {stream.name: [] for stream in paths}
    counts = dict.fromkeys(features, 0)
    shown, views = [], []
    for number, own_paths in enumerate(zip(*paths.values(), strict=False)):
        for stream, path in zip(paths, own_paths, strict=True):
            found, trunk, heat_maps = _look(predictor, path, stream)
            features[stream.name].append(trunk.mean((1, 2)))
            counts[stream.name] += len(found.above(_CONFIDENT))
        views.append((found, _other_view(predictor, path)))  # of the target, which came last
        if number < _SHOWN:
            image = decode(path)
            maps = {name: pictures.data_uri(pictures.heat(image, own)) for name, own in heat_maps.items()}
            picture = pictures.data_uri(pictures.draw(image, found.above(_CONFIDENT).named(predictor.classes), 480))
            shown.append(dict(name=path.name, picture=picture, maps=maps))
    both = [np.stack(own) for own in features.values()] if SOURCE in paths else None
    return dict(
        measured=len(views),
        stability=stability(views, objects),
        sureness=sureness(views),
        threshold=choose_threshold(views),
        distance=both and proxy_a_distance(*both),
        embedding=both and embed(*both),
        per_image={name: count / len(views) for name, count in counts.items()},
        shown=shown,
    )


def stability_of(predictor: Predictor) -> float:
    """The label-free score alone."""
    paths, objects = _data(predictor)
    views = [(predictor.detect(predictor.load(path))[0], _other_view(predictor, path)) for path in paths[TARGET]]
    return stability(views, objects)


def _data(predictor: Predictor) -> tuple[dict[Stream, list[Path]], list[float | None]]:
    """Images of each domain, the same for every run on that data, and the objects per source image by class."""
    configs = predictor.cfg.train_dataloader.dataset
    if not configs.get('target'):
        raise InputError('This run names no target images, so there is nothing to report on.')
    records = {}
    for stream, count in ((SOURCE, _COUNTED), (TARGET, _MEASURED)):
        if configs.get(stream.name):
            with quietly(), DefaultScope.overwrite_default_scope('mmdet'):
                dataset = DATASETS.build(configs[stream.name])
            indices = np.random.default_rng(0).permutation(len(dataset))[:count]
            records[stream] = [dataset.get_data_info(index) for index in indices.tolist()]
    is_slow = predictor.device.type == 'cpu' and max(first(predictor.cfg.test_dataloader, 'scale') or [0]) > _LARGE
    count = _FEWER if is_slow else _MEASURED
    paths = {stream: [Path(record['img_path']) for record in own[:count]] for stream, own in records.items()}
    if SOURCE not in records:
        return paths, [None] * len(predictor.classes)
    labels = [box['bbox_label'] for record in records[SOURCE] for box in record['instances'] if not box['ignore_flag']]
    return paths, (np.bincount(labels, minlength=len(predictor.classes)) / len(records[SOURCE])).tolist()


@torch.inference_mode()
def _look(predictor: Predictor, path: Path, stream: Stream) -> tuple[Detections, np.ndarray, dict[str, np.ndarray]]:
    """Returns an image's detections, the backbone's last map (C, H, W), and each adapter's heat map (H, W)."""
    model, loaded = predictor.model, predictor.load(path)
    loaded['data_samples'][0].set_metainfo(dict(stream=stream))  # only the target's colours are matched
    ready = model.data_preprocessor(loaded)
    with computing_in(predictor.precision, model):
        inference_pass = model.inference_pass(ready['inputs'], ready['data_samples'])
        (sample,) = inference_pass.predict(ready['data_samples'], rescale=True, grow=model.caps_grow)
        maps = {name: own.heat_map(inference_pass.step) for name, own in model.adapters.items() if own.at_inference}
    trunk = inference_pass.trunks[stream.domain][-1]

    def cropped(feature: FeatureMap) -> np.ndarray:
        ((height, width),) = feature.sizes
        return feature.values[0, :, :height, :width].float().cpu().numpy()

    trunk_map = cropped(FeatureMap(trunk, valid_sizes(trunk, inference_pass.batch)))
    return Detections.of(sample.pred_instances), trunk_map, {name: cropped(own)[0] for name, own in maps.items() if own}


def _other_view(predictor: Predictor, path: Path) -> Detections:
    """The detections in the image mirrored and made smaller, put back where they are in the image itself."""
    loaded = predictor.load(path)
    pixels = interpolate(loaded['inputs'][0].flip(2).float()[None], scale_factor=_ZOOM, mode='bilinear')[0]
    (sample,) = loaded['data_samples']
    sample.set_metainfo(dict(img_shape=tuple(pixels.shape[1:]), scale_factor=[_ZOOM * f for f in sample.scale_factor]))
    (found,) = predictor.detect(dict(loaded, inputs=[pixels]))  # mmdet undoes the zoom
    mirror = Geometry((-1, 1), (-sample.ori_shape[1], 0))
    return Detections(mirror.to_view(torch.from_numpy(found.boxes)).numpy(), found.scores, found.labels)
