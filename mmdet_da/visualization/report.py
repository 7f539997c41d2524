"""The HTML report: one file that needs nothing else."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from statistics import fmean
from typing import Any

import jinja2

from . import charts

_CLASSES_SHOWN = 9
_SHAPES_THE_SCORE = (
    'ap_rule',
    'test',
    'source',
    'target',
    'fog_level',
    'weights',
    'image_scale',
    'steps',
    'detector',
    'classes',
)


@dataclass(frozen=True)
class RunSummary:
    name: str
    results: dict[str, Any]
    history: list[dict[str, float]]
    analysis: dict[str, Any]

    @property
    def protocol(self) -> dict[str, Any]:
        """Flat, with the splits among the other entries."""
        protocol = dict(self.results['protocol'])
        return protocol.pop('splits') | protocol

    def series(self, *keys: str) -> tuple[list[float], list[float]]:
        """The sum of some logged figures, at the steps that have them all."""
        records = [record for record in self.history if all(key in record for key in keys)]
        return [record['step'] for record in records], [sum(record[key] for key in keys) for record in records]

    @property
    def terms(self) -> list[str]:
        return list(self.history[-1]) if self.history else []

    @property
    def adapter_losses(self) -> dict[str, list[str]]:
        """The terms of each adapter that has a loss."""
        by_adapter: dict[str, list[str]] = {}
        for term in self.terms:
            adapter, _, own = term.partition('/')[0].partition('.')
            if 'loss' in own:
                by_adapter.setdefault(adapter, []).append(term)
        return by_adapter

    @property
    def detection_loss(self) -> tuple[list[float], list[float]]:
        adapters = [term for terms in self.adapter_losses.values() for term in terms]
        steps = [record['step'] for record in self.history]
        return steps, [record['loss'] - sum(record.get(term, 0) for term in adapters) for record in self.history]

    @property
    def accuracies(self) -> dict[str, tuple[list[float], list[float]]]:
        """Each discriminator's, in per cent: the mean over both domains, so that guessing scores 50."""
        names = [term.removesuffix('.acc_source') for term in self.terms if term.endswith('.acc_source')]
        summed = {name: self.series(f'{name}.acc_source', f'{name}.acc_target') for name in names}
        return {name: (steps, [50 * value for value in values]) for name, (steps, values) in summed.items()}


def render(runs: Sequence[RunSummary]) -> str:
    baseline = next((run for run in runs if run.results['method'] == 'source-only'), None)
    runs = sorted(runs, key=lambda run: run is not baseline)
    settings = list(dict.fromkeys(key for run in runs for key in run.protocol))
    differing = [key for key in _SHAPES_THE_SCORE if len({_comparable(run, key) for run in runs} - {None}) > 1]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters['setting'] = _setting
    return environment.from_string(files(__package__).joinpath('report.html').read_text(encoding='utf-8')).render(
        runs=runs,
        baseline=baseline if len(runs) > 1 else None,
        classes=list(dict.fromkeys(name for run in runs for name in run.results['per_class'])),
        settings=settings,
        differing=differing,
        training=[_training(run) for run in runs],
        embeddings=[run.analysis['embedding'] and charts.scatter(run.analysis['embedding']) for run in runs],
    )


def _comparable(run: RunSummary, key: str) -> str | None:
    """A run that has no test set, or draws no target images, differs from none in that."""
    value = run.protocol.get(key)
    return None if value is None and key in ('ap_rule', 'test', 'target') else json.dumps(value, sort_keys=True)


def _setting(value: Any) -> str:
    if isinstance(value, dict):
        return '; '.join(f'{key.replace("_", " ")}: {_setting(item)}' for key, item in value.items())
    if isinstance(value, list):
        return ', '.join(map(_setting, value))
    return '–' if value is None else str(value)


def _training(run: RunSummary) -> list[dict[str, str]]:
    """Each chart with the sentence that explains it."""
    if not run.history:
        return []
    losses = {'detection': run.detection_loss}
    losses.update({name: run.series(*terms) for name, terms in run.adapter_losses.items()})
    _, values = losses['detection']
    start, end = values[0], _late(values)
    reading = 'it learnt the source labels' if end < 0.9 * max(values) else 'it has hardly fallen, so train for longer'
    panels = [
        dict(
            chart=charts.curves(losses, 'loss'),
            text=f'The detection loss went from {start:.2f} to {end:.2f}: {reading}.',
        )
    ]
    if accuracies := run.accuracies:
        late = {name: _late(values) for name, (_, values) in accuracies.items()}
        panels.append(
            dict(chart=charts.curves(accuracies, 'discriminator accuracy, %', chance=50), text=_verdict(late))
        )
    if boxes := {term.partition('/')[2]: run.series(term) for term in run.terms if '.boxes/' in term}:
        most = dict(sorted(boxes.items(), key=lambda item: -item[1][1][-1])[:_CLASSES_SHOWN])
        text = 'What the teacher labels in the target. A class near zero is rare there, or is not being found.'
        panels.append(dict(chart=charts.curves(most, 'pseudo-boxes per image'), text=text))
    return panels


def _late(values: Sequence[float]) -> float:
    return fmean(values[-max(len(values) // 5, 1) :])


def _verdict(accuracies: dict[str, float]) -> str:
    readings = (
        (90, 'still tell the domains apart, so at their depth the domains are not aligned'),
        (65, 'are often wrong, so the domains are partly aligned there'),
        (0, 'do little better than guess: the domains look alike there, or they never learnt'),
    )
    groups: dict[str, list[str]] = {}
    for name, accuracy in accuracies.items():
        groups.setdefault(next(text for floor, text in readings if accuracy >= floor), []).append(
            f'{name} ({accuracy:.0f}%)'
        )
    sentences = [f'Discriminators that {text}: {", ".join(names)}.' for text, names in groups.items()]
    return ' '.join(['A discriminator guesses which domain a feature came from; 50% is chance.', *sentences])
