"""The pages' charts, as SVG data URIs."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Curve = tuple[Sequence[float], Sequence[float]]
"""x and y."""
Series = Mapping[str, Curve]

STYLE = {
    'font.size': 9,
    'axes.spines.top': False,
    'axes.spines.right': False,
    'legend.frameon': False,
    'svg.hashsalt': 'mmdet_da',
    'svg.fonttype': 'none',  # the browser has fonts for every script
    'text.parse_math': False,  # names are text, whatever dollar signs they have
}


def curves(series: Series, label: str, chance: float | None = None) -> str:
    def plot(axes: Axes) -> None:
        for steps, values in series.values():
            axes.plot(steps, values, linewidth=1.4, marker='.' if len(steps) <= 10 else '')
        axes.set(xlabel='step', ylabel=label)
        if chance is not None:
            axes.axhline(chance, color='grey', linestyle=':', linewidth=1)
            axes.set_ylim(0, 102)

    return _chart(plot, list(series))


def precision_recall(precisions: Mapping[str, np.ndarray]) -> str:
    def plot(axes: Axes) -> None:
        for values in precisions.values():
            axes.plot(np.linspace(0, 1, len(values)), values, linewidth=1.4)
        axes.set(xlabel='recall', ylabel='precision', xlim=(0, 1), ylim=(0, 1.02))

    return _chart(plot, list(precisions))


def scatter(points: Mapping[str, Sequence[Sequence[float]]]) -> str:
    def plot(axes: Axes) -> None:
        for own, marker in zip(points.values(), 'o^', strict=False):
            axes.plot([x for x, _ in own], [y for _, y in own], marker, markersize=4, alpha=0.75)
        axes.set_axis_off()

    return _chart(plot, list(points))


def _chart(plot: Callable[[Axes], None], names: list[str]) -> str:
    """``names`` are those of the first lines that ``plot`` draws."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings('ignore', 'Glyph .* missing')
        figure = Figure((4.8, 2.9), layout='constrained')
        axes = figure.subplots()
        plot(axes)
        figure.legend(axes.lines[: len(names)], names, loc='outside lower center', ncols=3)
        buffer = io.BytesIO()
        figure.savefig(buffer, format='svg', metadata={'Date': None, 'Creator': None})
    return f'data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}'
