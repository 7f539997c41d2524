"""Gathers what the report shows of each run."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..evaluation.verdict import Verdict, judge
from ..files import write_text
from ..upstream.process_state import without_library_warnings
from ..visualization.report_page import RunSummary, render
from .analysing import analyse
from .backends import TorchBackend
from .ownership import claim, is_page, start_of
from .runs import Run, names_of


@without_library_warnings()
def report(runs: Sequence[str | Path], out: str | Path = 'report.html', device: str | None = None) -> Path:
    """Writes one self-contained page with the runs side by side. A gain is over the baseline of the same seed."""
    path = Path(out).expanduser()
    path = claim(path / 'report.html' if path.is_dir() else path, is_page)
    folders = [Run(run) for run in ([runs] if isinstance(runs, str | Path) else runs)]
    summaries = [
        RunSummary(name, run.results(), run.history(), _analysis(run, device))
        for name, run in zip(names_of(folders), folders, strict=True)
    ]
    write_text(path, render(summaries))
    return path


def conclude(runs: Sequence[Run], device: str) -> None:
    """Adds a score threshold and a verdict to the ``results.json`` of a run, and of its baseline if that follows."""
    analyses = [_analysis(run, device, needs='threshold') for run in runs]
    for run, analysis, baseline in zip(runs, analyses, [*analyses[1:], None], strict=True):
        conclusions = dict(threshold=analysis['threshold'], **judge(analysis, baseline)._asdict())
        write_text(run.folder / 'results.json', json.dumps(run.results() | conclusions, indent=2) + '\n')


def _analysis(run: Run, device: str | None, needs: str = 'measured') -> dict[str, Any]:
    """Kept in the run folder, so that later reports are quick and need neither the images nor the weights."""
    stored = claim(run.folder / 'analysis.json', lambda path: start_of(path).startswith('{"measured": '))
    results = {key: own for key, own in run.results().items() if key not in ('threshold', *Verdict._fields)}
    with suppress(FileNotFoundError, ValueError):
        analysis = json.loads(stored.read_bytes())
        if analysis['of'] == results and needs in analysis:
            return analysis
    analysis = analyse(TorchBackend(run.folder, device=device)) | {'of': results}
    write_text(stored, json.dumps(analysis))
    return analysis
