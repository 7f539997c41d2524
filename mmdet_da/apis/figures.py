"""``figure``: what runs see of the two domains, as a file for a paper. Shapes: C channels, H × W positions."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from mmdet.registry import DATASETS
from mmengine.registry import DefaultScope
from torchvision.ops import roi_align
from tqdm import tqdm

from ..datasets.decoding import decode
from ..datasets.readers import remembering
from ..engine.acceleration import computing_in
from ..errors import InputError, unknown
from ..evaluation.domain_distance import plane, proxy_a_distance
from ..files import replacing, write_text
from ..models import Adapter, FeatureMap
from ..models.layers import restyle
from ..structures import SOURCE, TARGET, Stream
from ..upstream.process_state import without_library_warnings
from ..visualization import figure_files, pictures
from .backends import Inside, TorchBackend
from .ownership import claim, start_of
from .runs import Run, names_of
from .training import quietly

_KINDS = dict(tsne='high', statistics='mid', detections=None)  # each with its usual tap
_MOST_OBJECTS = 1000  # of a domain
_PROBE = 'figure'
_SHOWN = 800  # pixels along a picture's long side


@without_library_warnings()
@remembering()
def figure(
    kind: str,
    runs: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    tap: str | None = None,
    objects: bool = False,
    count: int = 100,
    images: Sequence[str | Path] = (),
    device: str | None = None,
) -> tuple[Path, Path]:
    """Draws the runs side by side. Returns the figure's file, and that of its data.

    Args:
        kind: ``tsne`` of both domains' features; ``statistics`` of source, mixed and target features, as in Decouple
            and Reconstruct's Fig. 6; or ``detections`` and attention maps on ``images``.
        out: A PDF or SVG file.
        objects: Whether ``tsne`` has a point per object, coloured by class, and not one per image.
        count: How many images of each domain are shown.
    """
    path, folders = Path(out).expanduser(), [Run(run) for run in ([runs] if isinstance(runs, str | Path) else runs)]
    if kind not in _KINDS:
        raise unknown('figure', kind, _KINDS)
    if path.suffix not in figure_files.FORMATS:
        raise InputError(f'{path}: a figure is written as .pdf or .svg.')
    if bool(images) != (kind == 'detections') or (objects and kind != 'tsne') or (tap and images):
        raise InputError(
            'detections takes --images, and no other figure does. --objects is for tsne, --tap for tsne and statistics.'
        )
    if count < 1:
        raise InputError(f'--count is 1 or more, not {count}.')
    claim(path, figure_files.is_figure)
    beside = claim(path.with_suffix('.json'), lambda own: start_of(own).startswith('{"figure": '))

    tap = tap or _KINDS[kind]
    loaded = ((name, _probed(run, tap, device)) for name, run in zip(names_of(folders), folders, strict=True))
    if kind == 'detections':
        drawn, panels = _detections(loaded, [Path(own).expanduser() for own in images])
    else:
        columns = [
            _statistics(*own, count) if kind == 'statistics' else [_tsne(*own, count, objects)] for own in loaded
        ]
        drawn, panels = (
            figure_files.embeddings(list(zip(*columns, strict=True))),
            [panel for own in columns for panel in own],
        )
    with replacing(path) as partial:
        partial.write_bytes(figure_files.rendered(drawn, path.suffix))
    write_text(beside, json.dumps(dict(figure=kind, tap=tap, panels=panels)) + '\n')
    return path, beside


def _probed(run: Run, tap: str | None, device: str | None) -> TorchBackend:
    """With an adapter that only keeps what passes the tap."""
    backend = TorchBackend(run.folder, device=device)
    if tap in ('image', 'roi'):
        raise InputError(f'A figure shows a feature map, which the tap {tap!r} is not. For regions, give --objects.')
    if tap:
        with computing_in(backend.precision, backend.model), DefaultScope.overwrite_default_scope('mmdet'):
            probe = backend.model.attach(_PROBE, dict(type=Adapter, tap=tap))
        probe.at_inference = True
    return backend


def _domain(
    backend: TorchBackend, stream: Stream, count: int, labelled: bool = False
) -> Iterator[tuple[Any, Inside, FeatureMap]]:
    """Yields the same images for every run on that data, each as its record, its prediction and its map at the tap."""
    config = (backend.cfg.get('train_dataloader') or {}).get('dataset', {}).get(stream.name)
    if labelled and stream is TARGET and backend.cfg.get('val_dataloader'):
        loader = backend.cfg.val_dataloader
        config = (loader[0] if isinstance(loader, list) else loader).dataset
    if not config:
        raise InputError(f'{backend.checkpoint.parent} names no {stream.name} images. Give a run, and not an export.')
    with quietly(), DefaultScope.overwrite_default_scope('mmdet'):
        dataset = DATASETS.build(config)
    indices = np.random.default_rng(0).permutation(len(dataset))[:count].tolist()
    for record in map(dataset.get_data_info, tqdm(indices, stream.name, unit='image', disable=None, leave=False)):
        seen = backend.look_inside(Path(record['img_path']), stream)
        yield record, seen, seen.inference_pass.step.maps[backend.model.adapters[_PROBE]][stream.domain]


def _tsne(title: str, backend: TorchBackend, count: int, objects: bool) -> dict[str, Any]:
    """The target's objects are those of the run's test set, or without one its detections."""
    features, points = [], []
    for stream in (SOURCE, TARGET):
        for record, seen, feature in _domain(backend, stream, count, labelled=objects):
            point = dict(domain=stream.domain, image=Path(record['img_path']).name)
            if not objects:
                features.append(feature.mean())
                points.append(point)
            elif sum(own['domain'] == stream.domain for own in points) < _MOST_OBJECTS:
                true = [(own['bbox'], own['bbox_label']) for own in record['instances'] if not own['ignore_flag']]
                found = [(own.box, own.label) for own in seen.found.above(backend.threshold).named(backend.classes)]
                own = true if stream is SOURCE or backend.cfg.get('val_dataloader') else found
                values = feature.values.float().contiguous()
                boxes = values.new_tensor(np.reshape([box for box, _ in own], (-1, 4)) * seen.factors)
                features.append(roi_align(values, [boxes], 1, 1 / feature.stride, aligned=True).flatten(1))
                points += [{**point, 'class': backend.classes[label]} for _, label in own]
    return _panel(title, torch.cat(features), points)


def _statistics(title: str, backend: TorchBackend, count: int) -> list[dict[str, Any]]:
    """A panel of the channels' means and deviations, and one of the means alone, which is the pooled feature.

    A mixed feature is a source image's in the style of a target image's, with DAdaIN's random κ (Eq. 2).
    """
    moments, points, generator = [], [], torch.Generator().manual_seed(0)
    pairs = zip(*(_domain(backend, stream, count) for stream in (SOURCE, TARGET)), strict=False)
    for (content_record, _, content), (style_record, _, style) in pairs:
        mixed = restyle(content, style, *(1 + torch.randn(2, generator=generator)).tolist())
        features = dict(source=content, mixed=mixed, target=style)
        for (domain, feature), record in zip(
            features.items(), (content_record, content_record, style_record), strict=True
        ):
            moments.append(torch.stack(feature.moments(), 1))
            points.append(dict(domain=domain, image=Path(record['img_path']).name))
    both = torch.cat(moments)
    return [
        _panel(f'{title}: statistics', both.flatten(1), points),
        _panel(f'{title}: pooled features', both[:, 0], points),
    ]


def _panel(title: str, features: torch.Tensor, points: list[dict[str, Any]]) -> dict[str, Any]:
    values, domains = features.float().cpu().numpy(), np.array([own['domain'] for own in points])
    if (places := plane(values)) is None:
        raise InputError(f'{title}: {len(points)} point(s) are too few, or too much alike, for t-SNE.')
    placed = [dict(own, x=x, y=y) for own, (x, y) in zip(points, places.tolist(), strict=True)]
    return dict(
        title=title, distance=proxy_a_distance(values[domains == 'source'], values[domains == 'target']), points=placed
    )


def _detections(runs: Iterator[tuple[str, TorchBackend]], paths: list[Path]) -> tuple[Figure, list[dict[str, Any]]]:
    grid: list[list[Any]] = [[] for _ in paths]
    panels = []
    for title, backend in runs:
        for line, path in zip(grid, paths, strict=True):
            seen, image = backend.look_inside(path, TARGET), decode(path)
            found = seen.found.above(backend.threshold).named(backend.classes)
            line.append((title, pictures.draw(image, found, _SHOWN)))
            line += [(f'{title}: {name}', pictures.heat(image, own, _SHOWN)) for name, own in seen.heat_maps.items()]
            listed = [{'class': own.name, 'score': own.score, 'box': own.box} for own in found]
            maps = {name: own.astype(float).round(4).tolist() for name, own in seen.heat_maps.items()}
            panels.append(dict(title=title, image=str(path), threshold=backend.threshold, detections=listed, maps=maps))
    return figure_files.gallery(grid), panels
