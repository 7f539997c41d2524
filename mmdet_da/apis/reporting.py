"""Gathers what the report shows of each run."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..files import write_text
from ..upstream.process_state import without_library_warnings
from ..visualization.report_page import RunSummary, render
from .analysing import analyse
from .ownership import claim, is_page, start_of
from .predictor import Predictor
from .runs import Run


@without_library_warnings()
def report(runs: Sequence[str | Path], out: str | Path = 'report.html', device: str | None = None) -> Path:
    """Writes one self-contained page with the runs side by side. A gain is over the baseline of the same seed."""
    path = Path(out).expanduser()
    path = claim(path / 'report.html' if path.is_dir() else path, is_page)
    folders = [Run(run) for run in ([runs] if isinstance(runs, str | Path) else runs)]
    names = [run.folder.name for run in folders]
    if len(set(names)) < len(names):
        names = [f'{run.folder.parent.name}/{run.folder.name}' for run in folders]
    summaries = [
        RunSummary(name, run.results(), run.history(), _analysis(run, device))
        for name, run in zip(names, folders, strict=True)
    ]
    write_text(path, render(summaries))
    return path


def _analysis(run: Run, device: str | None) -> dict[str, Any]:
    """Kept in the run folder, so that later reports are quick and need neither the images nor the weights."""
    stored = claim(run.folder / 'analysis.json', lambda path: start_of(path).startswith('{"measured": '))
    with suppress(FileNotFoundError, ValueError):
        analysis = json.loads(stored.read_bytes())
        if analysis['of'] == run.results():
            return analysis
    analysis = analyse(Predictor(run.folder, device=device)) | {'of': run.results()}
    write_text(stored, json.dumps(analysis))
    return analysis
