"""The report of runs side by side: one HTML file that needs nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..evaluation.verdict import Verdict, judge
from . import charts, comparing, history, pages


@dataclass(frozen=True)
class RunSummary:
    name: str
    results: dict[str, Any]
    history: history.Records
    analysis: dict[str, Any]

    @property
    def protocol(self) -> comparing.Protocol:
        protocol = dict(self.results['protocol'])
        return protocol.pop('splits') | protocol


def render(runs: Sequence[RunSummary]) -> str:
    runs = sorted(runs, key=lambda run: bool(run.protocol.get('target')))
    protocols = [run.protocol for run in runs]
    baselines = [None if index is None else runs[index] for index in comparing.baselines(protocols)]
    return pages.render(
        'report.html',
        runs=runs,
        baselines=baselines,
        verdicts=_verdicts(runs, baselines),
        compared=any(baselines),
        classes=list(dict.fromkeys(name for run in runs for name in run.results['per_class'])),
        settings={key: [_setting(own.get(key)) for own in protocols] for protocol in protocols for key in protocol},
        differing=comparing.differing(protocols),
        training=[history.panels(run.history) for run in runs],
        embeddings=[run.analysis['embedding'] and charts.scatter(run.analysis['embedding']) for run in runs],
    )


def _verdicts(runs: Sequence[RunSummary], baselines: Sequence[RunSummary | None]) -> list[tuple[RunSummary, Verdict]]:
    """Of the runs that are no other's baseline. A baseline counts only if it differs in nothing but the target."""
    verdicts = []
    for run, baseline in zip(runs, baselines, strict=True):
        if 'sureness' in run.analysis and not any(run is own for own in baselines):
            fair = baseline and not comparing.differing([run.protocol, baseline.protocol])
            verdicts.append((run, judge(run.analysis, baseline.analysis if baseline and fair else None)))
    return verdicts


def _setting(value: Any) -> str:
    if isinstance(value, dict):
        return '; '.join(f'{key.replace("_", " ")}: {_setting(item)}' for key, item in value.items())
    if isinstance(value, list):
        return ', '.join(map(_setting, value)) or 'none'
    return '–' if value is None else str(value)
