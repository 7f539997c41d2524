"""Calling a function in several processes under torchrun, one per device. They run this module."""

import logging
import os
import pickle
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from ..engine.signals import Interrupted
from ..errors import Diverged, InputError
from ..upstream.process_state import without_library_warnings

_SIGNALS = ('SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT')  # whose handlers torchrun replaces


def check(count: int, device: torch.device) -> None:
    if count < 1:
        raise InputError(f'--devices is 1 or more, not {count}.')
    if count > 1 and device.index is not None:
        raise InputError(f'--devices {count} does not go with {device}. Choose the GPUs with CUDA_VISIBLE_DEVICES.')
    present = torch.cuda.device_count() if device.type == 'cuda' else max(os.cpu_count() or 1, 2)
    if count > present:
        raise InputError(
            f'--devices {count}: this machine has {present} {"GPU(s)" if device.type == "cuda" else "cores"}.'
        )


def own_device(kind: str) -> torch.device:
    return torch.device('cuda', int(os.environ['LOCAL_RANK'])) if kind == 'cuda' else torch.device('cpu')


def launch(count: int, function: Callable[..., None], *arguments: Any) -> None:
    """Raises the error of the first rank that has one. A signal is passed on, so that each can save its work."""
    from torch.distributed import run as torchrun
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix='mmdet_da-')))
        (folder / 'call').write_bytes(pickle.dumps((function, arguments)))
        stack.enter_context(patch.dict(os.environ, OMP_NUM_THREADS=str(max(torch.get_num_threads() // count, 1))))
        for number in (getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)):
            stack.callback(_restore, number, signal.getsignal(number))
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.ERROR)  # its account of a failure would bury the cause
        command = [sys.executable, '-W', 'ignore', '-m', __name__, str(folder)]
        options = ['--standalone', '--local-addr=127.0.0.1', f'--nproc-per-node={count}', f'--log-dir={folder}']
        try:
            torchrun.run(torchrun.parse_args([*options, '--no-python', *command]))
        except SignalException as stop:
            raise _first_error(folder) or Interrupted(stop.sigval, 'what was finished.') from None
        except ChildFailedError as failure:
            rank, first = failure.get_first_failure()
            raise _first_error(folder) or OSError(
                f'Process {rank} ended with the code {first.exitcode}. Was memory short?'
            ) from None


def _restore(number: int, handler: Any) -> None:
    if signal.getsignal(number) is not handler:
        signal.signal(number, handler)


def _first_error(folder: Path) -> BaseException | None:
    """Later ones only tell of the rank that has gone."""
    files = sorted(folder.glob('error-*'), key=lambda path: path.stat().st_mtime_ns)
    return pickle.loads(files[0].read_bytes()) if files else None


def _work(folder: Path) -> None:
    function, arguments = pickle.loads((folder / 'call').read_bytes())
    try:
        with without_library_warnings():
            function(*arguments)
    except (Exception, KeyboardInterrupt) as error:
        is_plain = isinstance(error, InputError | Diverged | OSError | MemoryError | KeyboardInterrupt)
        told = error if is_plain else RuntimeError(f'{error}\n\n{traceback.format_exc()}')
        (folder / f'error-{os.environ["RANK"]}').write_bytes(pickle.dumps(told))
        sys.exit(1)
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


if __name__ == '__main__':
    _work(Path(sys.argv[1]))
