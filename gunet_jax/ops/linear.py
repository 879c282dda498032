"""A linear filter along one axis, as a matrix product."""

import math

import jax
import jax.numpy as jnp
import numpy as np

LONGEST_AXIS = 256
"""Up to this size a dense product beats sliding sums and slices, above all in the gradient."""


def along_axis(matrix: np.ndarray, x: jax.Array, axis: int) -> jax.Array:
    """Applies a (new size, old size) matrix to one axis of `x`."""
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    if math.prod(after) == 1:
        rows = jnp.matmul(
            x.reshape(-1, x.shape[axis]), matrix.T.astype(x.dtype), precision="highest"
        )
        return rows.reshape(*before, -1, *after)
    stacked = x.reshape(math.prod(before), x.shape[axis], -1)
    # As a batch of products, since a single one would have to transpose x there and back.
    matrices = jnp.broadcast_to(matrix.astype(x.dtype), (len(stacked), *matrix.shape))
    return jnp.matmul(matrices, stacked, precision="highest").reshape(*before, -1, *after)
