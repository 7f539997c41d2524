"""Reading a run folder or an export."""

import json
import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from mmengine.config import Config

from ..datasets.readers.files import parsing
from ..errors import InputError, say
from ..formats import RESULTS, check_version
from ..upstream.pickled_checkpoints import DamagedCheckpoint, load_file
from .configs import load_config
from .ownership import start_of

CONFIG_HEADING = '# Written by mmdet_da: the config of the run in this folder.\n'


def is_stored_config(path: Path) -> bool:
    return start_of(path).startswith(CONFIG_HEADING)


class Run:
    """A folder that ``adapt`` or ``mim train`` wrote, or an export. It can be moved or renamed."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().absolute()

    @property
    def started(self) -> bool:
        return (self.folder / 'last_checkpoint').is_file() or bool(self._by_step())

    def checkpoint(self, whole: bool = False) -> Path:
        """Returns the newest checkpoint in the folder, or an export's weights, and says so if a later one is lost.

        Args:
            whole: Whether to pass over those that cannot be loaded.
        """
        recorded = self._recorded()
        candidates = dict.fromkeys([*filter(None, [recorded]), *self._by_step()])
        for path in candidates if self.started else [self.folder / 'weights.pth']:
            if path.is_file() and not (whole and _is_damaged(path)):
                if recorded not in (None, path):
                    say(f'{recorded} is missing or damaged, so {path.name} is used.')
                return path
        raise InputError(f'{self.folder} is not a run folder or an export: it has no checkpoint that can be read.')

    def onnx_file(self) -> Path | None:
        """The model, if this is an ONNX export or its file. In a folder with PyTorch's weights too, those count."""
        if self.folder.suffix.lower() == '.onnx' and self.folder.is_file():
            return self.folder
        path = self.folder / 'model.onnx'
        return path if path.is_file() and not (self.started or (self.folder / 'weights.pth').is_file()) else None

    def config_file(self) -> Path:
        """``mim train`` stores it under the name that it had."""
        files = sorted(self.folder.glob('*.py'), key=lambda path: path.stat().st_mtime)
        # The user may keep other files beside it. An export's config has no such heading, nor need one of format 1.
        stored = list(filter(is_stored_config, files)) or files
        return next((path for path in stored if path.name == 'config.py'), (stored or [self.folder / 'config.py'])[-1])

    def config(self) -> Config:
        if self.onnx_file():
            raise InputError(f'{self.folder} is an ONNX export, which can only predict. Give the run that it is of.')
        if not (self.started or (self.folder / 'weights.pth').is_file()):
            raise InputError(f'{self.folder} is not a run folder or an export: it has no checkpoint.')
        return load_config(self.config_file())

    def results(self) -> dict[str, Any]:
        path = self.folder / 'results.json'
        if not path.is_file():
            raise InputError(f'{self.folder} is not a finished run: it has no results.json.')
        with parsing(path, 'JSON'):
            results = json.loads(path.read_bytes())
            check_version(results, RESULTS, path)
            results['protocol']['splits']
        return results

    def threshold(self) -> float | None:
        """The score threshold that ``adapt`` chose when the run had finished."""
        return self.results().get('threshold') if self.started and (self.folder / 'results.json').is_file() else None

    def history(self) -> list[dict[str, float]]:
        """The logged training figures by step. Where a resumed run repeated steps, the later record stands."""
        files = sorted(self.folder.glob('*/vis_data/scalars.json'))
        lines = (line for file in files for line in file.read_text().splitlines() if line.endswith('}'))
        records = {record['step']: record for record in map(json.loads, lines) if 'loss' in record}
        return [records[step] for step in sorted(records)]

    def _recorded(self) -> Path | None:
        """What ``last_checkpoint`` names. That is in this folder, unless the config sends checkpoints elsewhere."""
        if not (self.folder / 'last_checkpoint').is_file():
            return None
        recorded = Path((self.folder / 'last_checkpoint').read_text(encoding='utf-8').strip())
        own = self.folder / PureWindowsPath(recorded).name
        if not own.is_file() and self.config_file().is_file():
            hook = self.config().get('default_hooks', {}).get('checkpoint') or {}
            return recorded if hook.get('out_dir') else own
        return own

    def _by_step(self) -> list[Path]:
        """The numbered checkpoints, newest first."""
        names = (re.fullmatch(r'iter_(\d+)\.pth', path.name) for path in self.folder.glob('iter_*.pth'))
        return [self.folder / name[0] for name in sorted(filter(None, names), key=lambda name: -int(name[1]))]


def names_of(runs: Sequence[Run]) -> list[str]:
    """The ends of their paths, as long as it takes to tell them apart."""
    for length in (1, 2, 3):
        names = ['/'.join(run.folder.parts[-length:]) for run in runs]
        if len(set(names)) == len({run.folder for run in runs}):
            break
    return names


def _is_damaged(path: Path) -> bool:
    try:
        load_file(path)
    except DamagedCheckpoint:
        return True
    return False
