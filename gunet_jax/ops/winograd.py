"""3x3 convolution by Winograd's F(4x4, 3x3) (Lavin and Gray 2016): a quarter of the products."""

import jax
import jax.numpy as jnp
import numpy as np

from gunet_jax.ops.cpu import pick_pixels

TILE = 4
_SPAN = TILE + 2
# With infinity, the points at which polynomials are evaluated. These keep the error near 1e-6.
_POINTS = (0, 1, -1, 2, -0.5)


def _evaluation(terms: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


def _transform(matrix: np.ndarray, x: jax.Array) -> jax.Array:
    """Along both axes of the tiles at once: one long product is faster than two short ones."""
    both = np.kron(matrix, matrix).astype(x.dtype)
    return (both @ x.reshape(both.shape[1], -1)).reshape(len(both), -1, x.shape[-1])


def convolve_by_tiles(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """(H + 2, W + 2, C) with (3, 3, C, F), unpadded, gives (H, W, F)."""
    height, width = x.shape[0] - 2, x.shape[1] - 2
    rows, columns = (
        jnp.minimum(jnp.arange(_SPAN)[:, None] + jnp.arange(0, size, TILE)[None], size + 1)
        for size in (height, width)
    )
    tiles = pick_pixels(x, rows[:, None, :, None], columns[None, :, None, :])
    products = _transform(np.linalg.inv(_evaluation(_SPAN)).T, tiles) @ _transform(
        _evaluation(3), kernel
    )
    tiles = _transform(_evaluation(TILE).T, products).reshape(TILE, TILE, *tiles.shape[2:4], -1)
    whole = tiles.transpose(2, 0, 3, 1, 4).reshape(TILE * rows.shape[1], -1, kernel.shape[-1])
    return whole[:height, :width]
