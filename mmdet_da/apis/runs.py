"""A run folder: training into it, and reading it back."""

import io
import json
import uuid
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.runner import Runner

from ..engine.hooks import ProgressBarHook
from ..errors import InputError
from ..files import write_text
from ..formats import RESULTS, check_version
from ..upstream.config_text import LiteralConfig
from ..upstream.misspelt_settings import naming_misspelt_settings
from .configs import load_config


class _Discard(io.TextIOBase):
    def write(self, text: str) -> int:
        return len(text)


def quietly() -> redirect_stdout[Any]:
    """mmengine's loggers keep the stream that they find when they are made: these write only their files."""
    return redirect_stdout(_Discard())


class Run:
    """A folder that ``adapt`` or ``mim train`` wrote, or an export. It can be moved or renamed."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().absolute()

    @property
    def started(self) -> bool:
        return (self.folder / 'last_checkpoint').is_file()

    def checkpoint(self) -> Path:
        path = self.folder / 'weights.pth'
        if self.started:
            recorded = Path((self.folder / 'last_checkpoint').read_text().strip())
            path = self.folder / recorded.name if (self.folder / recorded.name).is_file() else recorded
        if not path.is_file():
            raise InputError(f'{self.folder} is not a run folder or an export: it has no checkpoint.')
        return path

    def config(self) -> Config:
        """``mim train`` stores it under the name that it had."""
        self.checkpoint()
        stored = list(self.folder.glob('config.py')) or sorted(
            self.folder.glob('*.py'), key=lambda p: p.stat().st_mtime
        )
        return load_config(stored[-1] if stored else self.folder / 'config.py')

    def results(self) -> dict[str, Any]:
        path = self.folder / 'results.json'
        if not path.is_file():
            raise InputError(f'{self.folder} is not a finished run: it has no results.json.')
        results = json.loads(path.read_bytes())
        check_version(results, RESULTS, path)
        return results

    def history(self) -> list[dict[str, float]]:
        """The logged training figures by step. Where a resumed run repeated steps, the later record stands."""
        files = sorted(self.folder.glob('*/vis_data/scalars.json'))
        lines = (line for file in files for line in file.read_text().splitlines() if line.endswith('}'))
        records = {record['step']: record for record in map(json.loads, lines) if 'loss' in record}
        return [records[step] for step in sorted(records)]

    def check_unused(self) -> None:
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f'{self.folder} is a file, not a folder.')
        if self.started:
            raise InputError(f'{self.folder} holds a run already. Continue it with --resume, or choose another folder.')

    def check_free(self, resume: bool) -> None:
        """Whether ``train`` and the report may write here."""
        if not (resume and self.started):
            self.check_unused()
        # A run that stopped before its first checkpoint leaves a config that starts again; anyone else's is kept.
        theirs = [name for name in ('config.py', 'results.json', 'report.html') if (self.folder / name).exists()]
        if theirs and not self.started and not any(self.folder.glob('*/vis_data')):
            raise InputError(f'{self.folder / theirs[0]} would be overwritten. Choose another folder.')

    def train(self, cfg: Config, resume: bool = False) -> None:
        """Trains behind a progress bar, with the log in the folder."""
        # mmengine keeps loggers and visualizers by name for the life of the process.
        name = f'{cfg.method}-{uuid.uuid4().hex[:8]}'
        here: dict[str, Any] = {'work_dir': str(self.folder), 'experiment_name': name, 'visualizer.name': name}
        if resume and self.started:
            before, now = self.config().to_dict(), cfg.to_dict()
            if changed := sorted(key for key in {*before, *now} if before.get(key) != now.get(key)):
                raise InputError(
                    f'{self.folder} was started with other settings ({", ".join(changed)}), so it cannot be continued. '
                    'Give the same ones, or choose another folder.'
                )
            here.update(resume=True, load_from=str(self.checkpoint()))

        stored, text = self.folder / 'config.py', cfg.pretty_text
        running = LiteralConfig(cfg.to_dict(), cfg_text=text, filename=str(stored))
        running.merge_from_dict(here)
        with naming_misspelt_settings(str(stored)):
            with quietly():
                runner = Runner.from_cfg(running)
            # Without the folder's name in it, so that training it again leaves this run alone.
            write_text(stored, text)
            runner.register_hook(ProgressBarHook(cfg.method))
            runner.train()
