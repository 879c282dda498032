"""Runs the parts of an image side by side.

XLA alone would spread each operation of one part over all cores, which then pass every
intermediate result between their caches. With a part each, they keep their own data, and one
part's copying overlaps another's arithmetic.
"""

import concurrent.futures
import os
from collections.abc import Callable, Iterable
from typing import TypeVar

import jax

_Part = TypeVar("_Part")

# Each thread holds a part's memory; XLA's own threads fill any further cores.
THREADS = min(max(os.cpu_count() or 0, 2), 4)


def run_in_threads(work: Callable[[_Part], None], parts: Iterable[_Part]) -> None:
    """`work` must wait for its result, as storing it in a NumPy array does."""
    device = jax.config.jax_default_device  # type: ignore[attr-defined]

    def run(part: _Part) -> None:
        with jax.default_device(device):  # The caller's choice holds in its own thread only.
            work(part)

    with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(run, parts))
