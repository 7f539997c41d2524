"""A study's scores over seeds, as CSV, Markdown and LaTeX. Users' names stay text in each."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any, NamedTuple

MARKDOWN_START, LATEX_START = '<!-- Written by mmdet-da study. -->\n', '% Written by mmdet-da study. Needs booktabs.\n'
CSV_START = 'task,method,setting,seeds,ap50,ap50_std,'

_IN_LATEX = {own: f'\\{own}' for own in '&%$#_{}'} | {
    '\\': r'\textbackslash{}', '~': r'\textasciitilde{}', '^': r'\textasciicircum{}', '<': r'\textless{}',
    '>': r'\textgreater{}', '|': r'\textbar{}', '[': '{[}', ']': '{]}', '*': '{*}', '→': r'$\rightarrow$',
    'α': r'$\alpha$', 'β': r'$\beta$', 'γ': r'$\gamma$',
    'ε': r'$\varepsilon$', 'λ': r'$\lambda$', 'μ': r'$\mu$',
}  # fmt: skip


class Spread(NamedTuple):
    mean: float | None
    std: float | None
    """The sample standard deviation, of two or more."""

    @staticmethod
    def of(values: Iterable[float | None]) -> 'Spread':
        known = [value for value in values if value is not None]
        return Spread(fmean(known) if known else None, stdev(known) if len(known) > 1 else None)

    def text(self, sign: str = '', between: str = ' ± ') -> str:
        if self.mean is None:
            return ''
        return f'{self.mean:{sign}.1f}' + ('' if self.std is None else f'{between}{self.std:.1f}')


@dataclass(frozen=True)
class Row:
    """One task and variant. By seed, each finished run's ``results.json`` and its fair baseline's."""

    task: str
    method: str
    setting: Mapping[str, Any]
    results: Mapping[int, Mapping[str, Any]]
    baselines: Mapping[int, Mapping[str, Any]]

    @property
    def varied(self) -> str:
        return ', '.join(f'{name}={value}' for name, value in self.setting.items())

    @property
    def label(self) -> str:
        return f'{self.method}, {self.varied.replace("model.adapters.", "")}' if self.setting else self.method

    @property
    def ap50(self) -> Spread:
        return Spread.of(own['ap50'] for own in self.results.values())

    @property
    def gain(self) -> Spread:
        """Seed by seed."""
        pairs = ((self.results[seed]['ap50'], self.baselines[seed]['ap50']) for seed in self._paired)
        return Spread.of(own - baseline for own, baseline in pairs if None not in (own, baseline))

    @property
    def per_class(self) -> dict[str, float | None]:
        names = dict.fromkeys(name for own in self.results.values() for name in own['per_class'])
        return {name: Spread.of(own['per_class'].get(name) for own in self.results.values()).mean for name in names}

    @property
    def minutes(self) -> float | None:
        return Spread.of(own['train_seconds'] / 60 for own in self.results.values()).mean

    def record(self) -> dict[str, Any]:
        """Its line of the CSV."""
        baseline = Spread.of(self.baselines[seed]['ap50'] for seed in self._paired).mean
        return dict(
            dict(task=self.task, method=self.method, setting=self.varied, seeds=len(self.results)),
            **dict(zip(('ap50', 'ap50_std', 'gain', 'gain_std'), (*self.ap50, *self.gain), strict=True)),
            **dict(baseline_ap50=baseline, minutes=self.minutes),
            **{f'ap50/{name}': score for name, score in self.per_class.items()},
            **{f'seed/{seed}': own['ap50'] for seed, own in self.results.items()},
        )

    @property
    def _paired(self) -> list[int]:
        return [seed for seed in self.results if seed in self.baselines]


def cells(rows: Sequence[Row], between: str = ' ± ') -> dict[str, tuple[list[str], list[tuple[str, list[str]]]]]:
    """By task, the heading, and each row's label and figures."""
    tables = {}
    for task in dict.fromkeys(row.task for row in rows):
        own = [row for row in rows if row.task == task]
        classes = list(dict.fromkeys(name for row in own for name in row.per_class))
        lines = []
        for row in own:
            plain = [Spread(value, None).text() for value in (*map(row.per_class.get, classes), row.minutes)]
            lines.append(
                (row.label, [row.ap50.text('', between), row.gain.text('+', between), *plain, str(len(row.results))])
            )
        tables[task] = ['Method', 'AP50', 'Gain', *classes, 'Minutes', 'Seeds'], lines
    return tables


def as_csv(records: Sequence[Mapping[str, Any]]) -> str:
    """A name that a spreadsheet would take for a formula gets a quote ahead of it."""

    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return round(value, 4)
        return f"'{value}" if isinstance(value, str) and value.startswith(('=', '+', '-', '@', '\t', '\r')) else value

    text, columns = io.StringIO(), list(dict.fromkeys(key for record in records for key in record))
    csv.writer(text, lineterminator='\n').writerows(
        [columns, *([cell(own.get(key)) for key in columns] for own in records)]
    )
    return text.getvalue()


def as_markdown(rows: Sequence[Row]) -> str:
    def text(name: str) -> str:
        return re.sub(r'[\\`*_\[\]<>|#&~$]', r'\\\g<0>', ' '.join(name.split()))

    parts = [MARKDOWN_START]
    for task, (heading, lines) in cells(rows).items():
        table = [list(map(text, heading)), ['---'] * len(heading), *([text(label), *own] for label, own in lines)]
        parts += [f'### {text(task)}\n', ''.join(f'| {" | ".join(line)} |\n' for line in table)]
    return '\n'.join(parts)


def as_latex(rows: Sequence[Row]) -> str:
    def text(name: str) -> str:
        return ''.join(_IN_LATEX.get(letter, letter) for letter in ' '.join(name.split()))

    lines = []
    for task, (heading, own) in cells(rows, r' $\pm$ ').items():
        body = [
            ' & '.join([text(label), *(cell.replace('-', '$-$') for cell in figures)]) + r' \\'
            for label, figures in own
        ]
        lines += [r'\begin{table}', r'\centering', rf'\caption{{{text(task)}}}']
        lines += [
            rf'\begin{{tabular}}{{l{"r" * (len(heading) - 1)}}}',
            r'\toprule',
            ' & '.join(map(text, heading)) + r' \\',
        ]
        lines += [r'\midrule', *body, r'\bottomrule', r'\end{tabular}', r'\end{table}', '']
    return LATEX_START + '\n'.join(lines)
