"""Reading an image at computed positions, in forms that XLA runs at the speed of a copy."""

import jax
import jax.numpy as jnp
import numpy as np

from gunet_jax.inference.cpu.barrier import materialize
from gunet_jax.ops.resize import neighbours


def take_rows(image: jax.Array, rows: jax.Array) -> jax.Array:
    """`image[rows.ravel()]`, in which rows past the end repeat the last."""
    return materialize(jnp.take(image, rows.ravel(), 0, mode="clip"))


def take_pixels(image: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
    """`image[rows, columns]`, for indices that are in range."""
    index = rows * image.shape[1] + columns
    pixels = materialize(image).reshape(-1, image.shape[-1])
    picked = pixels.at[materialize(index.ravel())].get(
        mode="promise_in_bounds", wrap_negative_indices=False
    )
    return materialize(picked).reshape(*index.shape, -1)


def interpolate(x: jax.Array, positions: jax.Array | np.ndarray, axis: int) -> jax.Array:
    """Reads `x` at fractional, in-range `positions` along one axis."""
    first, second, weight = materialize(neighbours(x, positions, axis))
    return first + weight * (second - first)
