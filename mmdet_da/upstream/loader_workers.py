"""torch's loader raises in the main process as soon as a signal ends one of its workers.

A terminal and Slurm signal every process of a job, so the run could not finish its step and save.
"""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch.utils.data import DataLoader


def _start_deaf(start: Callable[[int], None] | None, worker: int) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    if start:
        start(worker)


@contextmanager
def batches_of(loader: DataLoader[Any]) -> Iterator[Iterator[Any]]:
    """From workers that ignore those signals, and end with this block."""
    loader.worker_init_fn = partial(_start_deaf, loader.worker_init_fn)
    batches = iter(loader)
    try:
        yield batches
    finally:
        if loader.num_workers:
            batches._shutdown_workers()  # type: ignore[attr-defined]
