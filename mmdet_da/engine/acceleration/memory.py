"""glibc returns each large tensor's pages to the kernel, which zeroes them again for the next step."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # mallopt's parameters
_keeping = ContextVar('keeping', default=False)


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Within this the allocator keeps what is freed. At its end that is given back."""
    if _keeping.get() or platform.libc_ver()[0] != 'glibc':
        yield
        return
    libc, token = ctypes.CDLL(None), _keeping.set(True)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        _keeping.reset(token)
        # After any mallopt glibc no longer adapts its thresholds, so they get the values that it would have reached.
        for parameter, value in ((_MMAP_MAX, 65536), (_MMAP_THRESHOLD, 32 << 20), (_TRIM_THRESHOLD, 64 << 20)):
            libc.mallopt(parameter, value)
        libc.malloc_trim(0)
