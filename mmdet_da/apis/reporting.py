"""Gathers what the report shows of each run."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import DATASETS
from mmengine.registry import DefaultScope
from torch import Tensor

from ..errors import InputError
from ..evaluation.domain_distance import embed, proxy_a_distance
from ..models.detectors.passes import recording, valid_sizes
from ..models.necks import SpatialAttentionNeck
from ..visualization import pictures
from ..visualization.report import RunSummary, render
from .predicting import Predictor
from .runs import Run, quietly

_MEASURED, _SHOWN = 64, 4  # images of each domain
_AT_LEAST, _SECONDS = 16, 40  # a slow detector measures fewer, but no fewer than this
_CONFIDENT = 0.5


def report(runs: Sequence[str | Path], out: str | Path = 'report.html') -> Path:
    """Writes one self-contained page with the runs side by side. Gains are over the source-only run among them."""
    folders = [Run(run) for run in runs]
    names = [run.folder.name for run in folders]
    if len(set(names)) < len(names):
        names = [f'{run.folder.parent.name}/{run.folder.name}' for run in folders]
    summaries = [
        RunSummary(name, run.results(), run.history(), _analysis(run)) for name, run in zip(names, folders, strict=True)
    ]
    path = Path(out).expanduser()
    path = path / 'report.html' if path.is_dir() else path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(render(summaries), encoding='utf-8')
    return path


def _analysis(run: Run) -> dict[str, Any]:
    """Kept in the run folder, so that later reports are quick and need neither the images nor the weights."""
    stored, results = run.folder / 'analysis.json', run.folder / 'results.json'
    if stored.is_file():
        analysis = json.loads(stored.read_bytes())
        if analysis['of'] == json.loads(results.read_bytes()):
            return analysis
    analysis = _analyse(Predictor(run.folder)) | {'of': run.results()}
    stored.write_text(json.dumps(analysis), encoding='utf-8')
    return analysis


def _analyse(predictor: Predictor) -> dict[str, Any]:
    data = predictor.cfg.train_dataloader.dataset
    if not data.get('target'):
        raise InputError('This run names no target images, so there is nothing to report on.')
    features: dict[str, list[np.ndarray]] = dict(source=[], target=[])
    counts = dict(source=0, target=0)
    shown, started = [], time.perf_counter()
    for number, paths in enumerate(zip(_sample(data.source), _sample(data.target), strict=False)):
        if number >= _AT_LEAST and time.perf_counter() - started > _SECONDS:
            break
        for domain, path in zip(features, paths, strict=True):
            confident, trunk, gates = _look(predictor, path)
            features[domain].append(trunk.mean((1, 2)))
            counts[domain] += len(confident)
            if domain == 'target' and number < _SHOWN:
                image = pictures.open_upright(path)
                maps = {name: pictures.data_uri(pictures.heat(image, gate)) for name, gate in gates.items()}
                shown.append(
                    dict(name=path.name, picture=pictures.data_uri(pictures.draw(image, confident, 480)), maps=maps)
                )
    source, target = (np.stack(features[domain]) for domain in features)
    return dict(
        measured=len(source),
        distance=proxy_a_distance(source, target),
        embedding=embed(source, target),
        per_image={domain: count / len(source) for domain, count in counts.items()},
        shown=shown,
    )


def _look(predictor: Predictor, path: Path) -> tuple[list[pictures.Detection], np.ndarray, dict[str, np.ndarray]]:
    """An image's confident detections, the backbone's last map (C, H, W), and each attention map (H, W)."""
    model, batch = predictor.model, predictor.prepare(path)
    gates = {
        name: adapter.gate for name, adapter in model.adapters.items() if isinstance(adapter, SpatialAttentionNeck)
    }
    with recording({'': model.detector.backbone, **gates}) as seen:
        confident = [found for found in predictor.detect(batch) if found.score >= _CONFIDENT]

    def cropped(values: Tensor) -> np.ndarray:
        ((height, width),) = valid_sizes(values, batch['inputs'], batch['data_samples'])
        return values[0, :, :height, :width].cpu().numpy()

    return confident, cropped(seen[''][-1]), {name: cropped(seen[name].sigmoid())[0] for name in gates}


def _sample(domain: dict[str, Any]) -> list[Path]:
    """The same images for every run on the same data."""
    with quietly(), DefaultScope.overwrite_default_scope('mmdet'):
        dataset = DATASETS.build(domain)
    places = np.random.default_rng(0).permutation(len(dataset))[:_MEASURED]
    return [Path(dataset.get_data_info(place)['img_path']) for place in places.tolist()]
