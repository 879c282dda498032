"""Runs a function over an image of any size, in tiles of a few shapes, so that little compiles."""

import functools
import itertools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from gunet_jax.inference.threads import run_in_threads

TileFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], jax.Array]
"""Maps a tile, and the numbers of the image's rows and columns in it, to (rows, columns, C)."""

# Without a halo there is one shape. A CPU's fits its cache, and a GPU's is large enough to hide
# the cost of launching it.
_CPU_TILE, _GPU_TILE = (272, 480), (1088, 1920)
# With a halo, the work is a network that costs too much to spend on padding, so each axis chooses
# among these sides. They are few, because each pair of them compiles once.
_SIDES = (64, 128, 192, 256, 272, 320)


class Span(NamedTuple):
    """A tile along one axis, and the part of the image that is taken from it."""

    start: int
    side: int
    first: int
    last: int

    @property
    def pixels(self) -> slice:
        return slice(self.start, self.start + self.side)


def _sides(halo: int) -> tuple[int, ...]:
    """Adds the side at which two tiles cover 480 pixels, which become 1080p when enlarged."""
    side = max(240 + halo, 4 * halo)
    return (*_SIDES, side + -side % 4)


def _spans(size: int, sides: tuple[int, ...], halo: int) -> list[Span]:
    """The cheapest cover of an axis. A tile needs no halo where it meets the image's border."""

    def starts(side: int) -> list[int]:
        return [*range(0, size - side, side - 2 * halo), size - side] if side < size else [0]

    usable = (side for side in sides if side > 2 * halo or side >= size)
    side = min(usable, key=lambda side: side * len(starts(side)))
    joins = [0, *(start + side - halo for start in starts(side)[:-1]), size]
    return [Span(start, side, *joins[i : i + 2]) for i, start in enumerate(starts(side))]


def tile_spans(size: tuple[int, ...], halo: int) -> list[tuple[Span, ...]]:
    """The tiles that cover an image. They overlap by twice `halo`, so their joins do not show.

    Args:
        halo: how many pixels to each side of a result affect it.
    """
    one_shape = _CPU_TILE if jax.default_backend() == "cpu" else _GPU_TILE
    axes = (
        _spans(length, _sides(halo) if halo else (side,), halo)
        for length, side in zip(size, one_shape, strict=True)
    )
    return list(itertools.product(*axes))


def cut_tile(image: np.ndarray, zoom: int, spans: tuple[Span, ...]) -> np.ndarray:
    """Cuts from an image `zoom` times the size that was tiled, mirrored to fill the tile."""
    tile = image[tuple(slice(zoom * s.start, zoom * (s.start + s.side)) for s in spans)]
    missing = [(0, zoom * s.side - size) for s, size in zip(spans, tile.shape[:2], strict=True)]
    # Unlike other padding, a mirror image means the same at every zoom.
    return np.pad(tile, [*missing, (0, 0)], "symmetric") if np.any(missing) else tile


def paste_tile(image: np.ndarray, tile: np.ndarray, spans: tuple[Span, ...]) -> None:
    """Writes into `image` the part of the tile that is taken from it."""
    kept = tuple(slice(s.first - s.start, s.last - s.start) for s in spans)
    image[tuple(slice(s.first, s.last) for s in spans)] = tile[kept]


def map_tiles(function: Callable[..., Any], image: np.ndarray, *others: np.ndarray) -> Any:
    """Assembles the results of `function(tile, rows, columns, *tiles_of_the_others)`.

    `rows` and `columns` tell where in `image` the tile lies. An image that is smaller than a tile
    is mirrored to fill it, and its last row and column are then named again.

    Args:
        function: works on each pixel alone. It returns an array or a tuple of arrays, and so does
            `map_tiles`.
        image: (H, W, C). Each other image and each result is (H, W, any C).
    """
    size, lock = image.shape[:2], threading.Lock()
    results: list[Any] = []

    def run(spans: tuple[Span, ...]) -> None:
        tile, *tiles = (cut_tile(x, 1, spans) for x in (image, *others))
        places = (
            np.arange(s.start, s.start + s.side).clip(max=length - 1)
            for s, length in zip(spans, size, strict=True)
        )
        parts = jax.tree.map(np.asarray, function(tile, *places, *tiles))
        with lock:
            if not results:
                results.append(
                    jax.tree.map(lambda x: np.empty((*size, x.shape[-1]), x.dtype), parts)
                )
        jax.tree.map(functools.partial(paste_tile, spans=spans), results[0], parts)

    run_in_threads(run, tile_spans(size, halo=0))
    return results[0]


def sample_grid(image: Any, shape: int | tuple[int, int], *, box: Any = None, roll: int = 0) -> Any:
    """Returns evenly spread pixels, starting `roll` columns in and wrapping round.

    Unlike a resized copy they keep the image's histogram, and clipped values stay clipped.

    Args:
        box: the first and the end of the rows, and then of the columns, if not all are sampled.
    """
    (top, bottom), (left, right) = [(0, n) for n in image.shape[:2]] if box is None else box
    rows, columns = (
        (2 * np.arange(side) + 1) * size // (2 * side)
        for side, size in zip(np.broadcast_to(shape, 2), (bottom - top, right - left), strict=True)
    )
    return image[top + rows].take(left + (columns + roll) % (right - left), axis=1, mode="clip")
