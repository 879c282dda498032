"""Lets each train step on a CPU reuse the memory of the last.

XLA asks malloc for a step's scratch space anew, and glibc hands large blocks back to the system
at once. A third of the step then goes to page faults. These settings hold for the whole process,
so only the experiment command and its benchmark make them.
"""

import contextlib
import ctypes
import platform
from collections.abc import Iterator

# From mallopt(3).
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -3, -4, -8
_REUSING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: -1}
# Where glibc's own thresholds settle once it has seen large blocks.
_USUAL = {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 32 << 20, _TRIM_THRESHOLD: 64 << 20}


def _call(function: str, *arguments: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        getattr(ctypes.CDLL(None), function)(*arguments)


def share_one_heap() -> None:
    """Call it before XLA's threads start: a thread's own heap cannot hold a large block.

    Only for training: threads that run parts of an image side by side would wait for each other.
    """
    _call("mallopt", _ARENA_MAX, 1)


def release_freed_memory() -> None:
    _call("malloc_trim", 0)


@contextlib.contextmanager
def reusing_memory() -> Iterator[None]:
    for setting in _REUSING.items():
        _call("mallopt", *setting)
    try:
        yield
    finally:
        for setting in _USUAL.items():
            _call("mallopt", *setting)
        release_freed_memory()
