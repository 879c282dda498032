"""Eq. 7's coefficients from a coarse grid.

The window is half the map or more, so a and b are smooth, and sums over cells determine them
closely. That costs one pass over the features where the exact filter takes dozens.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gunet_jax.ops.guided import local_linear_model, moments, typical_value, whole_map_radius
from gunet_jax.ops.resize import source_positions

_CELLS = 48


class _Axis:
    """Cuts an axis into cells, and places as many knots on it, the two ends included."""

    def __init__(self, size: int, radius: int) -> None:
        self._size, self._radius = size, radius
        self.cell = -(-size // _CELLS)
        self._edges = np.minimum(np.arange(0, size + self.cell, self.cell), size)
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
    return jnp.einsum("ih,hwc,jw->ijc", rows, grid, columns, precision="highest")


def knot_positions(knots: int, low_size: int, size: int) -> np.ndarray:
    """Where each of `size` high-resolution pixels lies among an axis's knots."""
    return source_positions(low_size, size) * (knots - 1) / max(low_size - 1, 1)


def coarse_coefficients(y: jax.Array, z: jax.Array, eps: float) -> tuple[jax.Array, jax.Array]:
    """Eqs. 3 and 4 for (h, w, C) features, at knots that `knot_positions` locates."""
    rows, columns = map(_Axis, y.shape[:2], whole_map_radius(*y.shape[:2]))
    centre_y, centre_z = typical_value(y), typical_value(z)

    def sum_cells(top: jax.Array) -> list[jax.Array]:
        # The last row of cells may be short: its band starts early, and the overlap is masked.
        start = jnp.minimum(top, len(y) - rows.cell)
        own = (start + jnp.arange(rows.cell) >= top)[:, None, None]
        band_y, band_z = (
            jnp.where(own, lax.dynamic_slice_in_dim(x, start, rows.cell) - centre, 0)
            for x, centre in ((y, centre_y), (z, centre_z))
        )
        # Unrolled, so that the products are summed as they are made.
        lines = zip(*map(moments, band_y, band_z), strict=True)
        cell, padding = (columns.cell, 1), [(0, -y.shape[1] % columns.cell), (0, 0)]
        return [lax.reduce_window(sum(m), 0.0, lax.add, cell, cell, padding) for m in lines]

    # A CPU keeps one row of cells in its cache; a GPU does best with all at once.
    tops = jnp.arange(0, len(y), rows.cell)
    sums = lax.map(
        sum_cells, tops, batch_size=None if jax.default_backend() == "cpu" else len(tops)
    )
    to_centres = [axis.windows(axis.centres) / axis.lengths for axis in (rows, columns)]
    a, b = local_linear_model((_apply(to_centres, grid) for grid in sums), eps)
    to_knots = [axis.windows(axis.knots) for axis in (rows, columns)]
    return _apply(to_knots, a), _apply(to_knots, b + centre_z - a * centre_y)
