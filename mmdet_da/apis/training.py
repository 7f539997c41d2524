"""Training a config into a run folder, for ``adapt`` and ``mim train`` alike."""

import errno
import io
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..datasets.readers import remembering
from ..engine.hooks import ProgressBarHook
from ..errors import InputError
from ..files import write_text
from ..upstream.config_text import LiteralConfig
from ..upstream.cpu_ranks import allow_cpu_ranks
from ..upstream.misspelt_settings import naming_misspelt_settings
from ..upstream.process_state import borrowed_process
from ..upstream.runner import build_runner
from .configs import import_modules
from .options import CustomKeysHook
from .ownership import claim, is_page
from .runs import CONFIG_HEADING, Run, is_stored_config

_OF_ONE_LAUNCH = ('work_dir', 'resume', 'launcher', 'model_wrapper_cfg')


class _Discard(io.TextIOBase):
    def write(self, text: str) -> int:
        return len(text)


@contextmanager
def quietly() -> Iterator[None]:
    """mmengine's loggers keep the stream that they find when they are made: these write only their files."""
    with redirect_stdout(_Discard()):
        yield


def check_free(run: Run, resume: bool, config_name: str = 'config.py') -> None:
    """Refuses a folder in which training would replace another run, or a file of the user's."""
    if run.folder.exists() and not run.folder.is_dir():
        raise InputError(f'{run.folder} is a file, not a folder.')
    if run.started and not resume:
        raise InputError(f'{run.folder} holds a run already. Continue it with --resume, or choose another folder.')
    claim(run.folder / 'report.html', is_page)
    if not run.started:
        claim(run.folder / config_name, is_stored_config)
        for name in ('results.json', 'analysis.json'):
            claim(run.folder / name, lambda path: False)


def train(
    cfg: Config,
    run: Run,
    resume_from: str | Path | None = None,
    config_name: str = 'config.py',
    hooks: Sequence[Hook] = (),
    quiet: bool = False,
) -> None:
    """Trains in a folder that has been checked and locked.

    Args:
        config_name: The file in the folder that gets the config.
        quiet: Whether to keep the log off the terminal.
    """
    # Without the folder's name in it, so that training it again leaves this run alone.
    text = LiteralConfig({key: value for key, value in cfg.to_dict().items() if key not in _OF_ONE_LAUNCH}).pretty_text
    name = f'{cfg.get("method") or "run"}-{uuid.uuid4().hex[:8]}'  # mmengine keeps loggers and visualizers by name
    running = LiteralConfig(cfg.to_dict(), cfg_text=text, filename=str(run.folder / config_name))
    running.update(work_dir=str(run.folder), resume=bool(resume_from), load_from=resume_from or cfg.get('load_from'))
    running.update(
        load_from=running.load_from and str(running.load_from), experiment_name=cfg.get('experiment_name', name)
    )
    if 'visualizer' in running:
        running.visualizer.name = name
    with naming_misspelt_settings(cfg.filename or config_name), _naming_a_full_disk(run.folder):
        with quietly() if quiet else nullcontext():
            runner = build_runner(running)
        if quiet:  # mmengine prints, past its logger, which checkpoint it loads
            vars(runner)['load_or_resume'] = quietly()(runner.load_or_resume)
        for hook in (_StoreConfigHook(run.folder / config_name, CONFIG_HEADING + text), *hooks):
            runner.register_hook(hook)
        try:
            runner.train()
        except BaseException:
            runner.visualizer.close()  # or a tracker would take the next run for more of this one
            raise


def train_with_progress(cfg: Config, run: Run, resume_from: Path | None, options: Mapping[str, Any]) -> None:
    """As ``adapt`` does, with a bar in place of the log. ``options`` are the user's overrides."""
    bars = [ProgressBarHook(cfg.method)] * (os.environ.get('RANK', '0') == '0' or cfg.get('launcher') is None)
    try:
        train(cfg, run, resume_from, hooks=[*bars, CustomKeysHook(options)], quiet=True)
    finally:
        for hook in bars:
            hook.close()  # or an error's message would be printed into it


def train_as_a_rank(settings: dict[str, Any], device: str, *arguments: Any) -> None:
    """The same under torchrun, from the config as a dict."""
    cfg = LiteralConfig(dict(settings, launcher='pytorch'))
    with borrowed_process(torch.device(device)), remembering():
        import_modules(cfg)
        allow_cpu_ranks(cfg)
        train_with_progress(cfg, *arguments)


class _StoreConfigHook(Hook):
    """Stores the config only once a checkpoint to resume has been accepted, so that it describes what was run."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text = path, text

    @master_only
    def before_train(self, runner: Runner) -> None:
        write_text(self.path, self.text)
        if runner.iter < runner.max_iters:  # a run that is made longer is no longer finished
            self.path.with_name('results.json').unlink(missing_ok=True)


@contextmanager
def _naming_a_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.filename or error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        logs = sorted(folder.glob('*/vis_data'))  # only mmengine's own writers leave the name out
        raise OSError(error.errno, error.strerror, str(logs[-1] if logs else folder)) from None
