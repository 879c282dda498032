"""The guided filter of the paper's Eq. 7, approximated on a coarse grid.

The window is half the map or more, so a and b are smooth, and sums over cells determine them
closely. That costs one pass over the features where the exact filter takes dozens. The sums give
a and b at *knots*, between which they are interpolated.

Whatever depends on a map's size is a matrix of a fixed shape, so no size compiles anything.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gunet_jax.inference.compiling import jit_network
from gunet_jax.inference.cpu.barrier import materialize
from gunet_jax.ops.box import widen
from gunet_jax.ops.guided import local_linear_model, moments, whole_map_radius
from gunet_jax.ops.resize import source_positions

# Cells are merged into at most this many spans along each axis, and a and b are fitted in each.
_SPANS = 32
_KNOTS = _SPANS + 1
# A cell's side, by the shorter side of the smallest map that has it. Each compiles once.
_CELLS = {0: 1, 64: 4, 384: 16}


def cell_side(size: tuple[int, ...]) -> int:
    return max(side for smallest, side in _CELLS.items() if min(size) >= smallest)


def span_length(size: int, cell: int) -> int:
    return cell * -(-size // (cell * _SPANS))


def _knot_spacing(size: int) -> float:
    """A short axis has a knot on every pixel, and its remaining knots are not used."""
    return max((size - 1) / _SPANS, 1)


@functools.lru_cache(64)
def mean_matrices(size: int, radius: int, cell: int) -> tuple[np.ndarray, np.ndarray]:
    """For one axis: from the spans' sums to their windows' means, and from those to the knots'."""
    edges = np.minimum(np.arange(_SPANS + 1) * span_length(size, cell), size)

    def windows(positions: np.ndarray) -> np.ndarray:
        centres = np.minimum(positions, size - 1)[:, None]
        overlap = np.diff(np.clip(edges[None], centres - radius, centres + radius + 1))
        return overlap / overlap.sum(axis=1, keepdims=True)

    first = windows((edges[:-1] + edges[1:] - 1) / 2) / np.maximum(np.diff(edges), 1)
    second = windows(np.arange(_KNOTS) * _knot_spacing(size))
    return first.astype(np.float32), second.astype(np.float32)


def knot_weights(size: int, pixels: np.ndarray) -> np.ndarray:
    """The matrix from the knots to some `pixels` of an axis that is twice as long as y's."""
    low = -(-size // 2)
    positions = source_positions(low, size, pixels) / _knot_spacing(low)
    return (1 - abs(positions[:, None] - np.arange(_KNOTS))).clip(0).astype(np.float32)


def cell_sums(y: jax.Array, z: jax.Array, centre: Any, size: Any, cell: int) -> jax.Array:
    """Returns the (h / cell, w / cell, 4 C) sums of the `moments` of a tile's y and z.

    Args:
        centre: the `typical_value` of the whole y.
        size: how many of the tile's rows and columns lie inside the map.
    """
    down, across = (jnp.arange(y.shape[axis]) < size[axis] for axis in range(2))
    inside = materialize(down[:, None, None] & across[None, :, None])
    y, z, inside = (
        x.reshape(-1, cell, *x.shape[1:]) for x in (widen(y) - centre, widen(z), inside)
    )
    # The loop over rows is unrolled, so that XLA sums the products as it makes them.
    rows = (moments(*(jnp.where(inside[:, i], x[:, i], 0) for x in (y, z))) for i in range(cell))
    window = (1, cell, 1)
    return jnp.concatenate(
        [lax.reduce_window(sum(m), 0.0, lax.add, window, window) for m in zip(*rows, strict=True)],
        axis=-1,
    )


@jit_network
def _fit(sums: jax.Array, centre: jax.Array, eps: float, to_windows: Any, to_knots: Any) -> Any:
    def resample(matrices: Any, grid: jax.Array) -> jax.Array:
        return jnp.einsum("ih,hwc,jw->ijc", matrices[0], grid, matrices[1], precision="highest")

    a, b = local_linear_model(jnp.split(resample(to_windows, sums), 4, axis=-1), eps)
    return resample(to_knots, jnp.concatenate([a, b - a * centre], axis=-1))


def fit_knots(sums: Any, centre: Any, size: tuple[int, int], eps: float) -> jax.Array:
    """Fits Eqs. 3 and 4 to the `cell_sums` of a y of this size. Returns (knots, knots, 2 C)."""
    cell, radii = cell_side(size), whole_map_radius(*size)
    down, across = (span_length(length, cell) // cell for length in size)
    padding = (0, _SPANS * down - len(sums)), (0, _SPANS * across - sums.shape[1]), (0, 0)
    spans = sums.__array_namespace__().pad(sums, padding).reshape(_SPANS, down, _SPANS, across, -1)
    axes = (mean_matrices(*axis, cell) for axis in zip(size, radii, strict=True))
    return _fit(spans.sum(axis=(1, 3)), centre, eps, *zip(*axes, strict=True))


def line_weights(height: int, cell: int) -> np.ndarray:
    """The matrix from the knots to the top of each row of cells of x, and to below the last."""
    tops = np.arange(0, height, cell)
    weights = knot_weights(height, np.append(tops, height - 1))
    # The last line lies past the map's end, and is aimed so that the last row comes out right.
    weights[-1] += (weights[-1] - weights[-2]) * (cell / max(height - 1 - int(tops[-1]), 1) - 1)
    return weights


def apply_knots(knots: jax.Array, down: jax.Array, across: jax.Array, x: jax.Array) -> jax.Array:
    """Applies Eq. 6 to a tile, given its `line_weights` and the `knot_weights` of its columns.

    Down a cell, a and b are taken as linear. XLA fuses that, but would write a gather out.
    """
    lines, cells = jnp.tensordot(down, knots, 1, precision="highest"), len(down) - 1
    share = np.arange(len(x) // cells, dtype=np.float32)[None, :, None, None] * cells / len(x)
    across = jnp.broadcast_to(across, (len(lines), *across.shape))
    ends = (
        materialize(jnp.matmul(across, c, precision="highest")) for c in jnp.split(lines, 2, -1)
    )
    a, b = (c[:-1, None] + share * (c[1:, None] - c[:-1, None]) for c in ends)
    return (a * x.reshape(a.shape) + b).reshape(x.shape)
