"""Ctrl-C and SIGTERM, put off until the step is done."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch.distributed

SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    """A signal stopped a command, which saved its work first."""

    def __init__(self, number: int, saved: str) -> None:
        super().__init__(number, saved)
        self.exit_code = 128 + number

    def __str__(self) -> str:
        return f'Stopped by {signal.Signals(self.args[0]).name} and saved {self.args[1]}'


class Signals:
    """Notes a signal in ``received`` while it is ``deferred``. A second Ctrl-C is not put off."""

    def __init__(self) -> None:
        self.received = 0
        self.ctrl_c = False

    @contextmanager
    def deferred(self) -> Iterator[None]:
        in_main_thread = threading.current_thread() is threading.main_thread()  # no other may set a handler
        before = {number: signal.signal(number, self._note) for number in SIGNALS if in_main_thread}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)

    def _note(self, number: int, frame: Any) -> None:
        # Under torchrun one Ctrl-C can arrive twice, from the terminal and from the launcher.
        is_a_rank = torch.distributed.is_initialized() or torch.distributed.is_torchelastic_launched()
        if number == signal.SIGINT and self.ctrl_c and not is_a_rank:
            raise KeyboardInterrupt
        self.received, self.ctrl_c = number, number == signal.SIGINT
