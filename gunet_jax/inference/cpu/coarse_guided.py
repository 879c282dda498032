"""The guided filter of the paper's Eq. 7, approximated on a coarse grid of cells.

The window is half the map or more, so a and b are smooth, and sums over cells determine them
closely. That costs one pass over the features where the exact filter takes dozens.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gunet_jax.inference.cpu.barrier import materialize
from gunet_jax.inference.cpu.gathers import interpolate
from gunet_jax.ops.box import widen
from gunet_jax.ops.guided import local_linear_model, moments, whole_map_radius
from gunet_jax.ops.resize import source_positions

_CELLS = 48


def cell_size(size: int) -> int:
    """Returns a cell's length along an axis of this size. The last cell may be shorter."""
    return -(-size // _CELLS)


class _Axis:
    """Cuts an axis into cells, and places as many knots on it, the two ends included."""

    def __init__(self, size: int, radius: int) -> None:
        self._radius, cell = radius, cell_size(size)
        self._edges = np.minimum(np.arange(0, size + cell, cell), size)
        self.lengths = np.diff(self._edges)
        self.centres = self._edges[:-1] + (self.lengths - 1) / 2
        self.knots = np.linspace(0, size - 1, min(size, _CELLS + 1))

    def windows(self, positions: np.ndarray) -> np.ndarray:
        """The matrix from the cells' means to the means of the windows at `positions`."""
        start, stop = positions[:, None] - self._radius, positions[:, None] + self._radius + 1
        overlap = np.diff(np.clip(self._edges[None], start, stop))
        return (overlap / overlap.sum(axis=1, keepdims=True)).astype(np.float32)


def _apply(matrices: list[np.ndarray], grid: jax.Array) -> jax.Array:
    rows, columns = matrices
    return jnp.einsum("ih,hmwc,jw->imjc", rows, grid, columns, precision="highest")


def cell_sums(y: jax.Array, z: jax.Array, centre: jax.Array, inside: jax.Array) -> jax.Array:
    """Returns the (n, 4, columns of cells, C) sums of the `moments` in n rows of cells.

    Args:
        y: (n * cell, w, C).
        z: like y.
        centre: the `typical_value` of the whole y.
        inside: (n, cell), false for rows past the image's end.
    """
    y, z = (
        jnp.where(inside[..., None, None], x.reshape(*inside.shape, *x.shape[1:]), 0)
        for x in (widen(y) - centre, widen(z))
    )
    # The loop over rows is unrolled, so that XLA sums the products as it makes them.
    lines = zip(*(moments(y[:, i], z[:, i]) for i in range(y.shape[1])), strict=True)
    width = y.shape[2]
    cell, padding = (1, cell_size(width), 1), [(0, 0), (0, -width % cell_size(width)), (0, 0)]
    return jnp.stack(
        [lax.reduce_window(sum(m), 0.0, lax.add, cell, cell, padding) for m in lines], 1
    )


def knots_from_sums(
    sums: jax.Array, centre: jax.Array, size: tuple[int, int], eps: float
) -> jax.Array:
    """Fits Eqs. 3 and 4 to the `cell_sums` of a y of this size. Returns (knots, 2, knots, C)."""
    axes = list(map(_Axis, size, whole_map_radius(*size)))
    means = _apply([axis.windows(axis.centres) / axis.lengths for axis in axes], sums)
    a, b = local_linear_model((means[:, i] for i in range(means.shape[1])), eps)
    return _apply([axis.windows(axis.knots) for axis in axes], jnp.stack([a, b - a * centre], 1))


def apply_knots(knots: jax.Array, x: jax.Array, rows: jax.Array, height: int) -> jax.Array:
    """Applies Eq. 6 to the (n, cell) `rows` of an image of this `height`, which `x` holds.

    Down a cell, a and b are taken as linear. XLA fuses that, but would write a gather out.
    """

    def positions(axis: int, size: int) -> np.ndarray:
        low = -(-size // 2)
        return source_positions(low, size) * (knots.shape[axis] - 1) / max(low - 1, 1)

    first, last = rows[:, :1], rows[:, -1:]
    ends = jnp.asarray(positions(0, height))[jnp.hstack([first, last]).ravel()]
    ends = interpolate(materialize(interpolate(knots, ends, 0)), positions(2, x.shape[1]), 2)
    ends = materialize(ends).reshape(len(rows), 2, 2, 1, *x.shape[1:])
    share = materialize((rows - first) / jnp.maximum(last - first, 1))[..., None, None]
    a, b = (ends[:, 0, i] + share * (ends[:, 1, i] - ends[:, 0, i]) for i in range(2))
    return (a * x.reshape(a.shape) + b).reshape(x.shape)
