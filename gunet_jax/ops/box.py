"""Window means whose cost per pixel barely depends on the radius."""

import functools
import math
import operator
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

Radius = int | tuple[int, int]
Arrays = Sequence[jax.Array]

# `reduce_window` costs its length per pixel, so longer windows are built from shorter ones.
_LONGEST_DIRECT_WINDOW = 17
_FAN_IN = 6
# Up to this size, a dense matrix product beats sliding sums, above all in the gradient.
_LONGEST_DENSE_AXIS = 256


def as_image(x: ArrayLike, name: str) -> jax.Array:
    """Checks that `x` is (..., H, W, C) and makes integers floating point."""
    x = jnp.asarray(x)
    if x.ndim < 3 or 0 in x.shape[-3:]:
        raise ValueError(f"{name} must be a non-empty (..., H, W, C) array, got shape {x.shape}")
    return x if jnp.issubdtype(x.dtype, jnp.floating) else x.astype(jnp.float32)


def widen(x: jax.Array) -> jax.Array:
    """Promotes half precision to single, since it cannot hold a long sum or a variance."""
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
    x: jax.Array, length: int, spacing: int = 1, *, axis: int, padding: int = 0
) -> jax.Array:
    def per_axis(value: object, elsewhere: object) -> list:
        return [value if i == axis else elsewhere for i in range(x.ndim)]

    return lax.reduce_window(
        x,
        0.0,  # JAX can differentiate this under jit only if the initial value is a literal.
        lax.add,
        window_dimensions=per_axis(length, 1),
        window_strides=per_axis(1, 1),
        padding=per_axis((padding, padding), (0, 0)),
        window_dilation=per_axis(spacing, 1),
    )


def sum_by_runs(
    x: jax.Array,
    axis: int,
    length: int,
    join: Callable[[jax.Array, int, int], jax.Array],
    base: int,
) -> jax.Array:
    """The sum of every whole window of `length` values.

    Spells the length in `base` and adds that many runs of each size. Differences of a running
    sum would be shorter, but one bright HDR pixel then ruins every window after it.
    `join(runs, count, spacing)` sums `count` values that lie `spacing` apart.
    """
    size, parts, start, spacing = x.shape[axis] - length + 1, [], 0, 1
    while length:
        length, digit = divmod(length, base)
        for _ in range(digit):
            parts.append(lax.slice_in_dim(x, start, start + size, axis=axis))
            start += spacing
        if length:
            x, spacing = join(x, base, spacing), spacing * base
    return functools.reduce(jnp.add, parts)


def _along_axis(matrix: np.ndarray, x: jax.Array, axis: int) -> jax.Array:
    """Applies a (new size, old size) matrix to one axis of `x`."""
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    if math.prod(after) == 1:
        rows = jnp.matmul(
            x.reshape(-1, x.shape[axis]), matrix.T.astype(x.dtype), precision="highest"
        )
        return rows.reshape(*before, -1, *after)
    stacked = x.reshape(math.prod(before), x.shape[axis], -1)
    # This is a batch of products, since a single one would have to transpose x there and back.
    matrices = jnp.broadcast_to(matrix.astype(x.dtype), (len(stacked), *matrix.shape))
    return jnp.matmul(matrices, stacked, precision="highest").reshape(*before, -1, *after)


def _window_sum(x: jax.Array, axis: int, radius: int) -> jax.Array:
    size = x.shape[axis]
    radius = min(radius, size - 1)
    length, join = 2 * radius + 1, functools.partial(_sliding_sum, axis=axis)
    if length <= _LONGEST_DIRECT_WINDOW:
        return join(x, length, padding=radius)
    if size <= _LONGEST_DENSE_AXIS:
        return _along_axis(abs(np.arange(size)[:, None] - np.arange(size)) <= radius, x, axis)
    padded = jnp.pad(x, [(radius, radius) if i == axis else (0, 0) for i in range(x.ndim)])
    return sum_by_runs(padded, axis, length, join, _FAN_IN)


@functools.partial(jax.jit, static_argnums=1)
def window_mean(x: jax.Array, radius: tuple[int, int]) -> jax.Array:
    """`box_filter` for a checked array of at least single precision."""
    rows, columns = (
        jnp.asarray(1 / window_counts(size, r), x.dtype)
        for size, r in zip(x.shape[-3:-1], radius, strict=True)
    )
    total = _window_sum(_window_sum(x, x.ndim - 3, radius[0]), x.ndim - 2, radius[1])
    return total * jnp.broadcast_to(rows[:, None, None] * columns[None, :, None], x.shape)


def between_means(
    before: Callable[..., Arrays],
    after: Callable[..., Arrays],
    images: Arrays,
    radius: tuple[int, int],
) -> Arrays:
    """`after(means, *images)`, with the window means of `before(*images)`. Both are pointwise."""
    return after([window_mean(x, radius) for x in before(*images)], *images)


def box_filter(x: ArrayLike, *, radius: Radius) -> jax.Array:
    """The mean over each window's pixels that lie inside the image.

    Args:
        x: (..., H, W, C).
        radius: half the window's side, or one for rows and one for columns.
    """
    x = as_image(x, "x")
    return window_mean(widen(x), radius_pair(radius)).astype(x.dtype)
