"""The bilateral filter on a grid whose cells are one sigma wide (Chen et al. 2007)."""

import math

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates

from gunet_jax.ops.box import window_mean


def bilateral_filter(
    source: jax.Array,
    edges: jax.Array,
    *,
    sigma_space: float,
    sigma_range: float,
    span: float = 1.0,
) -> jax.Array:
    """Smooths `source` within the edges of `edges`.

    Args:
        source: (H, W, 1).
        edges: (H, W, 1), with values no further than `span` apart.
        sigma_space: in pixels.
        sigma_range: in the units of `edges`.
        span: fixes the grid's depth, which must be known when tracing.
    """
    rows, columns = jnp.indices(source.shape[:2]) / sigma_space
    # One empty cell on every side keeps the blur the same up to the border.
    position = [rows + 1, columns + 1, (edges[..., 0] - edges.min()) / sigma_range + 1]
    extent = (source.shape[0] / sigma_space, source.shape[1] / sigma_space, span / sigma_range)
    cell = tuple(jnp.round(p).astype(jnp.int32) for p in position)

    def smoothed(values: jax.Array) -> jax.Array:
        grid = jnp.zeros([math.ceil(e) + 3 for e in extent]).at[cell].add(values, mode="clip")
        # With the splat and the interpolation, three taps make a variance of about one cell.
        grid = window_mean(window_mean(grid, (1, 1))[..., None], (0, 1))[..., 0]
        return map_coordinates(grid, position, order=1, mode="nearest")

    return (smoothed(source[..., 0]) / smoothed(jnp.ones(source.shape[:2])))[..., None]
