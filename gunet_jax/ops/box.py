"""Window means whose cost per pixel barely depends on the radius."""

import functools
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

Radius = int | tuple[int, int]

# `reduce_window` costs its length per pixel, so longer windows are built from shorter ones.
_LONGEST_DIRECT_WINDOW = 17
_FAN_IN = 6


def as_image(x: ArrayLike, name: str) -> jax.Array:
    """Checks that `x` is (..., H, W, C) and makes integers floating point."""
    x = jnp.asarray(x)
    if x.ndim < 3 or 0 in x.shape[-3:]:
        raise ValueError(f"{name} must be a non-empty (..., H, W, C) array, got shape {x.shape}")
    return x if jnp.issubdtype(x.dtype, jnp.floating) else x.astype(jnp.float32)


def widen(x: jax.Array) -> jax.Array:
    """Half precision cannot hold a long sum or a variance."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def radius_pair(radius: Radius) -> tuple[int, int]:
    """Returns (rows, columns)."""
    rows, columns = radius if isinstance(radius, tuple | list) else (radius, radius)
    if min(rows, columns) < 0:
        raise ValueError(f"radius must not be negative, got {radius}")
    return operator.index(rows), operator.index(columns)


def window_counts(size: int, radius: int) -> np.ndarray:
    """How many of each window's positions lie inside an axis."""
    index = np.arange(size)
    return np.minimum(index + radius, size - 1) - np.maximum(index - radius, 0) + 1


def _sliding_sum(
    x: jax.Array, axis: int, length: int, *, spacing: int = 1, padding: int = 0
) -> jax.Array:
    def along_axis(value: object, elsewhere: object) -> list:
        return [value if i == axis else elsewhere for i in range(x.ndim)]

    return lax.reduce_window(
        x,
        0.0,  # Differentiates under jit only as a literal.
        lax.add,
        window_dimensions=along_axis(length, 1),
        window_strides=along_axis(1, 1),
        padding=along_axis((padding, padding), (0, 0)),
        window_dilation=along_axis(spacing, 1),
    )


def _window_sum(x: jax.Array, axis: int, radius: int) -> jax.Array:
    size = x.shape[axis]
    radius = min(radius, size - 1)
    length = 2 * radius + 1
    if length <= _LONGEST_DIRECT_WINDOW:
        return _sliding_sum(x, axis, length, padding=radius)
    # Spell the length in base _FAN_IN and add that many runs of each size. Differences of a
    # running sum would be shorter, but one bright HDR pixel then ruins every window after it.
    runs = jnp.pad(x, [(radius, radius) if i == axis else (0, 0) for i in range(x.ndim)])
    total, start, run_length = jnp.zeros_like(x), 0, 1
    while length:
        length, digit = divmod(length, _FAN_IN)
        for _ in range(digit):
            total += lax.slice_in_dim(runs, start, start + size, axis=axis)
            start += run_length
        if length:
            runs = _sliding_sum(runs, axis, _FAN_IN, spacing=run_length)
            run_length *= _FAN_IN
    return total


@functools.partial(jax.jit, static_argnums=1)
def window_mean(x: jax.Array, radius: tuple[int, int]) -> jax.Array:
    """`box_filter` for a checked array of at least single precision."""
    rows, columns = (
        jnp.asarray(1 / window_counts(size, r), x.dtype)
        for size, r in zip(x.shape[-3:-1], radius, strict=True)
    )
    total = _window_sum(_window_sum(x, x.ndim - 3, radius[0]), x.ndim - 2, radius[1])
    return total * jnp.broadcast_to(rows[:, None, None] * columns[None, :, None], x.shape)


def box_filter(x: ArrayLike, *, radius: Radius) -> jax.Array:
    """The mean over each window's pixels that lie inside the image.

    Args:
        x: (..., H, W, C).
        radius: half the window's side, or one for rows and one for columns.
    """
    x = as_image(x, "x")
    return window_mean(widen(x), radius_pair(radius)).astype(x.dtype)
