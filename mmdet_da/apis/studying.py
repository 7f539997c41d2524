"""``study``: trains the runs of a study file, each in a process of its own, and writes their tables and plots."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from ..datasets.readers import remembering
from ..devices import choose_device
from ..engine.signals import Interrupted, Signals
from ..errors import InputError, say, unknown
from ..files import replacing, write_text
from ..studies import file as study_file
from ..studies import tables
from ..upstream.process_state import borrowed_process, without_library_warnings
from ..visualization import figure_files, pages
from . import recipe, study_plan, surveying, training
from .adapting import adapt
from .configs import CONFIGS
from .ownership import claim, is_page, locked, start_of
from .runs import Run
from .study_plan import Job

_MARK = '.study'  # in a run's folder: the digest of its settings, and whether it has finished
_STARTS = {'table.csv': tables.CSV_START, 'table.md': tables.MARKDOWN_START, 'table.tex': tables.LATEX_START}


class _Study:
    """A study file and its work folder."""

    def __init__(self, file: str | Path, work_dir: str | Path, device: str | None) -> None:
        shipped = {path.stem: path for path in sorted((CONFIGS / 'studies').glob('*.yaml'))}
        path = Path(file).expanduser()
        if not path.is_file() and str(file) not in shipped:
            raise unknown('study: no such file, and none is shipped as', str(file), shipped)
        self.file = study_file.read((path if path.is_file() else shipped[str(file)]).absolute())
        self.folder, self.given_device = Path(work_dir).expanduser().absolute(), device
        self.device = choose_device(device or self.file.options.get('device'))
        self.variants = study_plan.plan(self.file, recipe.default_preset(self.device))
        self.jobs = {job.name: job for own in self.variants for job in (*own.jobs.values(), *own.baselines.values())}
        for job in self.jobs.values():
            if (mark := self._mark(job)) and mark[0] != study_plan.identity(self.file, job):
                raise InputError(
                    f'{self.folder / job.name} was run with other settings than {self.file.path} has now. '
                    'Delete that folder, give the method another name, or choose another --work-dir.'
                )

    def is_finished(self, job: Job) -> bool:
        return self._mark(job)[1:] == ['finished'] and (self.folder / job.name / 'results.json').is_file()

    def left(self) -> list[Job]:
        return [job for job in self.jobs.values() if not self.is_finished(job)]

    def arguments(self, job: Job, device: str | None) -> list[str]:
        """Of the command that trains this run."""
        return [
            'study',
            str(self.file.path),
            '--work-dir',
            str(self.folder),
            '--only',
            job.name,
            *['--device', device or ''] * bool(device),
        ]

    def train(self, job: Job) -> None:
        run, mark = Run(self.folder / job.name), study_plan.identity(self.file, job)
        if run.started and not self._mark(job):
            raise InputError(f'{run.folder} holds a run that is not of this study.')
        write_text(run.folder / _MARK, mark)
        device = self.given_device or job.options.get('device')
        if 'benchmark' in job.options:
            with borrowed_process(chosen := choose_device(device)), remembering(), locked(run.folder):
                cfg, options = study_plan.benchmark_config(self.file, job), job.options['cfg_options']
                training.check_free(run, resume=True)
                surveying.fit_to_target(cfg, run, chosen, options)
                training.train_with_progress(cfg, run, run.checkpoint(whole=True) if run.started else None, {})
        else:
            given = study_plan.arguments(self.file, job)
            given.update(work_dir=run.folder, resume=run.started, device=device)
            adapt(**given)
        write_text(run.folder / _MARK, f'{mark} finished')

    def rows(self) -> list[tables.Row]:
        def results(jobs: dict[int, Job]) -> dict[int, Any]:
            return {seed: Run(self.folder / job.name).results() for seed, job in jobs.items() if self.is_finished(job)}

        return [tables.Row(*own[:3], results(own.jobs), results(own.baselines)) for own in self.variants]

    def _mark(self, job: Job) -> list[str]:
        """A folder that never got a checkpoint has nothing that other settings could spoil."""
        folder = self.folder / job.name
        has_work = Run(folder).started or (folder / 'results.json').is_file()
        return (folder / _MARK).read_text().split() if has_work and (folder / _MARK).is_file() else []


@without_library_warnings()
def study(file: str | Path, work_dir: str | Path, jobs: int = 1, device: str | None = None) -> list[dict[str, Any]]:
    """Trains the runs that have not finished, and returns the lines of ``table.csv``.

    Args:
        file: A YAML file, or the name of a shipped one.
        jobs: How many runs train at a time, spread over the GPUs or the cores.

    Raises:
        InputError: If some runs failed, once all the others are done and the tables are written.
    """
    if jobs < 1:
        raise InputError(f'--jobs is 1 or more, not {jobs}.')
    own, signals = _Study(file, work_dir, device), Signals()
    plots = {'scores': None} | {study_plan.slug(f'sweep-{name}'): name for row in own.variants for name in row.setting}
    claim(own.folder / 'report.html', is_page)
    for name, start in _STARTS.items():
        claim(own.folder / name, lambda path, start=start: start_of(path).startswith(start))  # type: ignore[misc]
    for stem in plots:
        for suffix in figure_files.FORMATS:
            claim(own.folder / f'{stem}{suffix}', figure_files.is_figure)
    with locked(own.folder):
        with signals.deferred():
            failures = _train_all(own, jobs, signals)
        unfinished = {job.name: failures.get(job.name, 'it was stopped.') for job in own.left()}
        _write(own, rows := own.rows(), plots, unfinished)
    if signals.received:
        raise Interrupted(
            signals.received, f'{len(own.jobs) - len(unfinished)} finished runs. The same command goes on.'
        )
    if unfinished:
        lines = [f'{name}: {reason}' for name, reason in unfinished.items()]
        raise InputError(
            '\n'.join([f'{len(lines)} of {len(own.jobs)} runs failed. The tables have the others.', *lines])
        )
    return [row.record() for row in rows]


@without_library_warnings()
def commands(file: str | Path, work_dir: str | Path, device: str | None = None) -> list[str]:
    """A shell command for each run that has not finished. They can run at the same time."""
    own = _Study(file, work_dir, None)
    return [shlex.join(['mmdet-da', *own.arguments(job, device)]) for job in own.left()]


@without_library_warnings()
def run_one(file: str | Path, work_dir: str | Path, name: str, device: str | None = None) -> None:
    own = _Study(file, work_dir, device)
    if name not in own.jobs:
        raise unknown('run', name, own.jobs)
    if not own.is_finished(own.jobs[name]):
        own.train(own.jobs[name])


def _train_all(own: _Study, count: int, signals: Signals) -> dict[str, str]:
    """Returns why each run failed, by its name. A signal is passed on, and the runs then save their work."""
    waiting, failures, told = own.left(), {}, False
    running: dict[int, tuple[Job, subprocess.Popen[bytes], Path]] = {}
    say(f'{len(waiting)} of {len(own.jobs)} runs are left to train. Their output goes to {own.folder / "logs"}.')
    slots = min(count, len(waiting))
    while running or (waiting and not signals.received):
        for slot in range(slots):
            if waiting and slot not in running and not signals.received:
                running[slot] = _start(own, waiting.pop(0), slot, slots)
        time.sleep(0.1)
        if signals.received and not told:
            told = True
            for _, process, _ in running.values():
                process.terminate()
        for slot, (job, process, log) in list(running.items()):
            if process.poll() is None:
                continue
            del running[slot]
            if process.returncode and not signals.received:
                last = log.read_text(errors='replace').strip().splitlines() or ['']
                cause = (
                    'It was killed; was memory short?' if process.returncode < 0 else last[-1].removeprefix('error: ')
                )
                failures[job.name] = f'{cause} ({log})'
            outcome = (
                f'AP50 {tables.Spread(Run(own.folder / job.name).results()["ap50"], None).text()}'
                if own.is_finished(job)
                else 'not finished'
            )
            say(f'{job.name}: {failures.get(job.name, outcome)} ({len(waiting) + len(running)} left)')
    return failures


def _start(own: _Study, job: Job, slot: int, slots: int) -> tuple[Job, subprocess.Popen[bytes], Path]:
    device, log = own.given_device, own.folder / 'logs' / f'{job.name}.log'
    is_free = own.device == torch.device('cuda') and job.options.get('device', 'cuda') == 'cuda'
    if is_free and job.options.get('devices', 1) == 1:
        device = f'cuda:{slot % torch.cuda.device_count()}'
    environment = os.environ | dict(OMP_NUM_THREADS=str(max(torch.get_num_threads() // slots, 1)))
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open('ab') as file:
        command = [sys.executable, '-m', 'mmdet_da_cli', *own.arguments(job, device)]
        return job, subprocess.Popen(command, stdout=file, stderr=file, env=environment), log


def _write(own: _Study, rows: Sequence[tables.Row], plots: dict[str, Any], unfinished: dict[str, str]) -> None:
    texts = tables.as_csv([row.record() for row in rows]), tables.as_markdown(rows), tables.as_latex(rows)
    for name, text in zip(_STARTS, texts, strict=True):
        write_text(own.folder / name, text)
    shown = {}
    for stem, varied in plots.items():
        figure = (
            figure_files.sweep([row for row in rows if varied in row.setting], varied)
            if varied
            else figure_files.scores(rows)
        )
        shown[stem] = figure_files.data_uri(figure)
        for suffix in figure_files.FORMATS:
            with replacing(own.folder / f'{stem}{suffix}') as partial:
                partial.write_bytes(figure_files.rendered(figure, suffix))
    page = pages.render(
        'study.html', name=own.file.path.stem, tables=tables.cells(rows), plots=shown, unfinished=unfinished
    )
    write_text(own.folder / 'report.html', page)
