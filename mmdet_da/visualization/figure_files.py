"""Figures for a paper, as PDF or SVG. Each is signed, so that only this package's own are ever replaced."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from ..datasets.decoding import SIGNATURE
from ..studies.tables import Row
from .charts import STYLE
from .pictures import colour

FORMATS = ('.pdf', '.svg')

_MARKERS = dict(source='o', mixed='s', target='^')
_COLOURS = dict(source='C0', mixed='C2', target='C1')
_MOST_NAMED = 20  # classes in a legend


def is_figure(path: Path) -> bool:
    return SIGNATURE.encode() in path.read_bytes()


def rendered(figure: Figure, suffix: str) -> bytes:
    file, undated = io.BytesIO(), {'.pdf': 'CreationDate', '.svg': 'Date'}[suffix]
    with _styled():
        figure.savefig(file, format=suffix[1:], dpi=200, metadata={'Creator': SIGNATURE, undated: None})
    return file.getvalue()


def data_uri(figure: Figure) -> str:
    return f'data:image/svg+xml;base64,{base64.b64encode(rendered(figure, ".svg")).decode()}'


@contextmanager
def _styled() -> Iterator[None]:
    """Journals refuse matplotlib's usual Type 3 fonts."""
    with matplotlib.rc_context(STYLE | {'pdf.fonttype': 42}), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings('ignore', 'Glyph .* missing')
        yield


def _panels(rows: int, columns: int, size: tuple[float, float], beside: float = 0) -> tuple[Figure, Any]:
    figure = Figure((beside + size[0] * columns, 0.4 + size[1] * rows), layout='constrained')
    return figure, figure.subplots(rows, columns, squeeze=False)


def _legend(figure: Figure, handles: Mapping[str, Any]) -> None:
    figure.legend(list(handles.values()), list(handles), loc='outside lower center', ncols=min(len(handles), 4) or 1)


@_styled()
def scores(rows: Sequence[Row]) -> Figure:
    """A panel per task, with a bar for each variant's mean and a dot per seed."""
    tasks, labels = (list(dict.fromkeys(getattr(row, key) for row in rows)) for key in ('task', 'label'))
    figure, (panels,) = _panels(1, len(tasks), (2.8, 0.5 + 0.24 * len(labels)), beside=0.07 * max(map(len, labels)))
    for axes, task in zip(panels, tasks, strict=True):
        for row in (row for row in rows if row.task == task and row.ap50.mean is not None):
            place, by_seed = labels.index(row.label), [own['ap50'] for own in row.results.values()]
            axes.barh(place, row.ap50.mean, color='#9ecae9' if row.baselines else '#ccc')
            axes.plot(by_seed, [place] * len(by_seed), 'k.', markersize=4)
        axes.set(title=task, xlabel='AP50', xlim=(0, 100), ylim=(len(labels) - 0.4, -0.6))
        axes.set_yticks(range(len(labels)), labels if axes is panels[0] else [''] * len(labels))
    return figure


@_styled()
def sweep(rows: Sequence[Row], name: str) -> Figure:
    """AP50 over a setting's values, with its spread: a panel per task, and a line per method."""
    tasks = list(dict.fromkeys(row.task for row in rows))
    values = list({repr(row.setting[name]): row.setting[name] for row in rows}.values())
    are_numbers = all(type(value) in (int, float) for value in values)
    figure, (panels,) = _panels(1, len(tasks), (3.4, 2.7))
    handles: dict[str, Any] = {}
    for axes, task in zip(panels, tasks, strict=True):
        lines: dict[str, list[tuple[Any, ...]]] = {}
        for row in (row for row in rows if row.task == task and row.ap50.mean is not None):
            label = ', '.join([row.method, *(f'{key}={own}' for key, own in row.setting.items() if key != name)])
            place = row.setting[name] if are_numbers else values.index(row.setting[name])
            lines.setdefault(label, []).append((place, row.ap50.mean, row.ap50.std or 0))
        for label, points in lines.items():
            shade = f'C{[*handles, label].index(label)}'
            handles[label] = axes.errorbar(
                *zip(*sorted(points), strict=True), marker='o', markersize=4, capsize=2, color=shade
            )
        if are_numbers and min(values) > 0 and max(values) >= 20 * min(values):
            axes.set_xscale('log')
            axes.minorticks_off()
        axes.set_xticks(
            values if are_numbers else range(len(values)), list(map(str, values)), rotation=45 * (len(values) > 6)
        )
        axes.set(title=task, xlabel=name, ylabel='AP50')
    _legend(figure, handles)
    return figure


@_styled()
def embeddings(grid: Sequence[Sequence[Mapping[str, Any]]]) -> Figure:
    """Each panel has a ``title`` and ``points``, each with its ``x``, ``y``, ``domain`` and perhaps ``class``."""
    figure, panels = _panels(len(grid), len(grid[0]), (3.2, 3.2), beside=0.6)
    classes = list(
        dict.fromkeys(own['class'] for line in grid for panel in line for own in panel['points'] if 'class' in own)
    )
    handles = {}
    for axes, panel in zip(panels.flat, (panel for line in grid for panel in line), strict=True):
        for domain, marker in _MARKERS.items():
            if points := [own for own in panel['points'] if own['domain'] == domain]:
                by_class = [np.divide(colour(classes.index(own['class'])), 290) for own in points if classes]
                places = ([own[key] for own in points] for key in 'xy')
                axes.scatter(*places, 12, by_class or _COLOURS[domain], marker=marker, alpha=0.75, linewidths=0)
                handles[domain] = axes.plot([], marker, color='grey' if classes else _COLOURS[domain])[0]
        distance = panel.get('distance')
        axes.set_title(panel['title'] + ('' if distance is None else f'\nproxy A-distance {distance:.2f}'))
        axes.set_axis_off()
    for label, name in enumerate(classes[:_MOST_NAMED]):
        handles[f'{name} '] = panels.flat[0].plot([], 's', color=np.divide(colour(label), 290))[0]
    _legend(figure, handles)
    return figure


@_styled()
def gallery(grid: Sequence[Sequence[tuple[str, Image.Image]]]) -> Figure:
    """A line of titled pictures per image."""
    shape = max(picture.height / picture.width for line in grid for _, picture in line)
    figure, panels = _panels(len(grid), len(grid[0]), (3.2, 3.2 * min(shape, 2)))
    for number, (line, own_panels) in enumerate(zip(grid, panels, strict=True)):
        for (title, picture), axes in zip(line, own_panels, strict=True):
            axes.imshow(picture)
            axes.set_title('' if number else title)
            axes.set_axis_off()
    return figure
