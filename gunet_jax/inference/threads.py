"""Runs the parts of an image side by side, in threads that have the caller's JAX settings.

XLA alone would spread each operation of one part over all cores, which then pass every
intermediate result between their caches. With a part each, they keep their own data, and one
part's copying overlaps another's arithmetic.
"""

import concurrent.futures
import contextlib
import os
from collections.abc import Callable, Iterable
from typing import Any

import jax

# Each thread holds a part's memory, so there are few. XLA's own threads fill any further cores.
THREADS = min(max(os.cpu_count() or 0, 2), 4)
# A `with` sets each of these for its own thread only.
_SETTINGS: tuple[Any, ...] = (
    jax.debug_nans,
    jax.default_device,
    jax.default_matmul_precision,
    jax.enable_x64,
    jax.numpy_dtype_promotion,
    jax.numpy_rank_promotion,
)


def with_callers_settings(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes `function` run, in any thread, with the JAX settings that this thread has now."""
    values = [setting.value for setting in _SETTINGS]

    def call(*arguments: Any) -> Any:
        with contextlib.ExitStack() as stack:
            for setting, value in zip(_SETTINGS, values, strict=True):
                stack.enter_context(setting(value))
            return function(*arguments)

    return call


def run_in_threads(work: Callable[[Any], None], parts: Iterable[Any]) -> None:
    """`work` must wait for its result, as storing it in a NumPy array does."""
    with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(with_callers_settings(work), parts))
