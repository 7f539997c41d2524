"""The report's charts, as SVG data URIs."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Series = Mapping[str, tuple[Sequence[float], Sequence[float]]]
"""x and y by name."""

_STYLE = {
    'font.size': 9,
    'axes.spines.top': False,
    'axes.spines.right': False,
    'legend.frameon': False,
    'svg.hashsalt': 'mmdet_da',
    'text.parse_math': False,  # names are text, whatever dollar signs they have
}


@contextmanager
def _chart(result: list[str]) -> Iterator[Axes]:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((4.8, 2.9), layout='constrained')
        axes = figure.subplots()
        yield axes
        figure.legend(loc='outside lower center', ncols=3)
        buffer = io.BytesIO()
        figure.savefig(buffer, format='svg', metadata={'Date': None, 'Creator': None})
    result.append(f'data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}')


def curves(series: Series, label: str, chance: float | None = None) -> str:
    result: list[str] = []
    with _chart(result) as axes:
        for name, (steps, values) in series.items():
            axes.plot(steps, values, label=name, linewidth=1.4, marker='.' if len(steps) < 3 else '')
        axes.set(xlabel='step', ylabel=label)
        if chance is not None:
            axes.axhline(chance, color='grey', linestyle=':', linewidth=1)
            axes.set_ylim(0, 102)
    return result[0]


def scatter(points: Mapping[str, Sequence[Sequence[float]]]) -> str:
    result: list[str] = []
    with _chart(result) as axes:
        for (name, own), marker in zip(points.items(), 'o^', strict=True):
            axes.scatter([x for x, _ in own], [y for _, y in own], s=14, alpha=0.75, marker=marker, label=name)
        axes.set_axis_off()
    return result[0]
