"""Pointwise work on tiles of one fixed shape, so that no image size compiles anything new."""

import collections
from collections.abc import Callable

import jax
import numpy as np

TileFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], jax.Array]
"""(tile, the image rows that it holds, the columns) -> (rows, columns, C)."""

# A CPU's tile fits its cache; a GPU's is large enough to hide the cost of launching it.
_CPU_TILE, _GPU_TILE = (272, 480), (1088, 1920)
_TILES_IN_FLIGHT = 3


def map_tiles(function: TileFunction, image: np.ndarray) -> np.ndarray:
    """Assembles `function`'s results over (H, W, C). Tiles at the border repeat their edge."""
    height, width = image.shape[:2]
    tall, wide = _CPU_TILE if jax.default_backend() == "cpu" else _GPU_TILE

    def launch(top: int, left: int) -> tuple[int, int, jax.Array]:
        tile = image[top : top + tall, left : left + wide]
        if tile.shape[:2] != (tall, wide):
            tile = np.pad(
                tile, [(0, tall - tile.shape[0]), (0, wide - tile.shape[1]), (0, 0)], "edge"
            )
        rows = np.minimum(np.arange(top, top + tall), height - 1)
        columns = np.minimum(np.arange(left, left + wide), width - 1)
        return top, left, function(tile, rows, columns)

    waiting = [(top, left) for top in range(0, height, tall) for left in range(0, width, wide)]
    running = collections.deque([launch(*waiting.pop())])
    result = np.empty((height, width, running[0][2].shape[-1]), running[0][2].dtype)
    while running:
        # Dispatch is asynchronous: later tiles compute while this one is copied.
        while waiting and len(running) < _TILES_IN_FLIGHT:
            running.append(launch(*waiting.pop()))
        top, left, tile = running.popleft()
        result[top : top + tall, left : left + wide] = np.asarray(tile)[
            : height - top, : width - left
        ]
    return result


def sample_grid(image: np.ndarray, side: int, *, roll: int = 0) -> np.ndarray:
    """side x side evenly spread pixels, starting `roll` columns in and wrapping round.

    Unlike a resized copy they keep the image's histogram, and clipped values stay clipped.
    """
    rows, columns = ((2 * np.arange(side) + 1) * size // (2 * side) for size in image.shape[:2])
    return image[rows].take((columns + roll) % image.shape[1], axis=1, mode="clip")
