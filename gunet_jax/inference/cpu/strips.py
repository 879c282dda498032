"""Builds a large array from strips of rows, each small enough for the cache."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import lax

from gunet_jax.inference.compiling import is_traced, jit_network
from gunet_jax.inference.cpu.barrier import materialize
from gunet_jax.inference.threads import THREADS, run_in_threads

# One call returns at most this many values. Its strips reuse one scratch space, which stays in
# one core's cache. For a larger result malloc would map fresh memory, and each page would fault.
_CALL_VALUES = 1 << 21
_ALIGNMENT = 64


def even_split(length: int, most: int) -> int:
    """Returns a size up to `most` that gives an even number of parts, to keep two cores busy."""
    parts = -(-length // max(most, 1))
    return -(-length // (parts + parts % 2 if parts > 1 else 1))


def _shareable(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An empty array, aligned so that JAX takes it without a copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)


@functools.partial(jit_network, static_argnums=(0, 1))
def _run(strip: Callable, settings: tuple, arrays: tuple, tops: jax.Array) -> jax.Array:
    if len(tops) == 1:
        return strip(*arrays, tops[0], *settings)
    strips = lax.map(lambda top: materialize(strip(*arrays, top, *settings)), tops)
    return strips.reshape(-1, *strips.shape[2:])


def assemble(
    like: jax.ShapeDtypeStruct, strip: Callable, arrays: tuple, count: int, *settings: Any
) -> jax.Array:
    """Fills `like` with `strip(*arrays, top, count, *settings)`, its `count` rows from `top` on.

    `strip` is compiled, and may return anything for rows past the end.
    """
    run = functools.partial(_run, strip, (count, *settings), arrays)
    tops = np.arange(0, like.shape[0], count, dtype=np.int32)
    if is_traced(arrays) or count == like.shape[0]:
        return run(tops)[: like.shape[0]]
    result = _shareable(like.shape, like.dtype)
    group = even_split(
        len(tops), min(_CALL_VALUES // result[:count].size, -(-len(tops) // THREADS))
    )

    def store(top: np.int32) -> None:
        part = result[top : top + group * count]
        part[:] = np.asarray(run(top + tops[:group]))[: len(part)]

    run_in_threads(store, tops[::group])
    return jax.device_put(result, may_alias=True)
