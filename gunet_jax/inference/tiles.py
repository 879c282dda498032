"""Pointwise work on tiles of one fixed shape, so that no image size compiles anything new."""

import itertools
from collections.abc import Callable

import jax
import numpy as np

from gunet_jax.inference.lanes import in_lanes

TileFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], jax.Array]
"""(tile, the image rows that it holds, the columns) -> (rows, columns, C)."""

# A CPU's tile fits its cache; a GPU's is large enough to hide the cost of launching it.
_CPU_TILE, _GPU_TILE = (272, 480), (1088, 1920)


def map_tiles(function: TileFunction, image: np.ndarray) -> np.ndarray:
    """Assembles `function`'s results over (H, W, C). Tiles at the border repeat their edge."""
    height, width = image.shape[:2]
    tall, wide = _CPU_TILE if jax.default_backend() == "cpu" else _GPU_TILE

    def compute(top: int, left: int) -> np.ndarray:
        tile = image[top : top + tall, left : left + wide]
        if tile.shape[:2] != (tall, wide):
            tile = np.pad(
                tile, [(0, tall - tile.shape[0]), (0, wide - tile.shape[1]), (0, 0)], "edge"
            )
        rows = np.minimum(np.arange(top, top + tall), height - 1)
        columns = np.minimum(np.arange(left, left + wide), width - 1)
        return np.asarray(function(tile, rows, columns))[: height - top, : width - left]

    def store(corner: tuple[int, int]) -> None:
        top, left = corner
        result[top : top + tall, left : left + wide] = compute(top, left)

    first = compute(0, 0)
    result = np.empty((height, width, first.shape[-1]), first.dtype)
    result[:tall, :wide] = first
    in_lanes(store, list(itertools.product(range(0, height, tall), range(0, width, wide)))[1:])
    return result


def sample_grid(image: np.ndarray, side: int, *, roll: int = 0) -> np.ndarray:
    """side x side evenly spread pixels, starting `roll` columns in and wrapping round.

    Unlike a resized copy they keep the image's histogram, and clipped values stay clipped.
    """
    rows, columns = ((2 * np.arange(side) + 1) * size // (2 * side) for size in image.shape[:2])
    return image[rows].take((columns + roll) % image.shape[1], axis=1, mode="clip")
