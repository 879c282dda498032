"""When to take the forms that suit XLA on a CPU, and how to keep it from fusing too much."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import TypeVar

import jax

_Arrays = TypeVar("_Arrays")
_EXPORTING = contextvars.ContextVar("exporting", default=False)

BARRIER_REMOVER = "cse_barrier_expander"
"""The XLA pass that a program must disable, or `stored` does nothing."""


@contextlib.contextmanager
def exporting() -> Iterator[None]:
    """For tracing a program that another runtime will run, which does best with plain forms."""
    token = _EXPORTING.set(True)
    try:
        yield
    finally:
        _EXPORTING.reset(token)


def tunes_for_cpu() -> bool:
    return jax.default_backend() == "cpu" and not _EXPORTING.get()


def stored(arrays: _Arrays) -> _Arrays:
    """The same values, written to memory once.

    XLA otherwise computes them again in each loop that reads them, and does not vectorise a loop
    into which it has fused a gather or a dynamic slice.
    """
    return jax.lax.optimization_barrier(arrays) if tunes_for_cpu() else arrays


def pick_pixels(image: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
    """`image[rows, columns]` for indices in range, as one gather that runs at a copy's speed."""
    index = rows * image.shape[1] + columns
    pixels = stored(image).reshape(-1, image.shape[-1])
    picked = pixels.at[stored(index.ravel())].get(
        mode="promise_in_bounds", wrap_negative_indices=False
    )
    return stored(picked).reshape(*index.shape, -1)
