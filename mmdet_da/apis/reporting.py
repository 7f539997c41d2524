"""Gathers what the report shows of each run."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..files import write_text
from ..visualization.report import RunSummary, render
from .analysing import analyse
from .predicting import Predictor
from .runs import Run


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
    write_text(path, render(summaries))
    return path


def _analysis(run: Run) -> dict[str, Any]:
    """Kept in the run folder, so that later reports are quick and need neither the images nor the weights."""
    stored, results = run.folder / 'analysis.json', run.folder / 'results.json'
    if stored.is_file():
        analysis = json.loads(stored.read_bytes())
        if analysis['of'] == json.loads(results.read_bytes()):
            return analysis
    analysis = analyse(Predictor(run.folder)) | {'of': run.results()}
    write_text(stored, json.dumps(analysis))
    return analysis
