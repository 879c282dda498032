"""Runs a function over an image of any size, in tiles of a few shapes, so that little compiles."""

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


class _Span(NamedTuple):
    """A tile along one axis, and the part of the image that is taken from it."""

    start: int
    side: int
    first: int
    last: int


def _sides(halo: int) -> tuple[int, ...]:
    """Adds the side at which two tiles cover 480 pixels, which become 1080p when enlarged."""
    side = max(240 + halo, 4 * halo)
    return (*_SIDES, side + -side % 4)


def _spans(size: int, sides: tuple[int, ...], halo: int) -> list[_Span]:
    """The cheapest cover of an axis. A tile needs no halo where it meets the image's border."""

    def starts(side: int) -> list[int]:
        return [*range(0, size - side, side - 2 * halo), size - side] if side < size else [0]

    usable = (side for side in sides if side > 2 * halo or side >= size)
    side = min(usable, key=lambda side: side * len(starts(side)))
    joins = [0, *(start + side - halo for start in starts(side)[:-1]), size]
    return [_Span(start, side, *joins[i : i + 2]) for i, start in enumerate(starts(side))]


def _cut(image: np.ndarray, zoom: int, spans: tuple[_Span, ...]) -> np.ndarray:
    tile = image[tuple(slice(zoom * s.start, zoom * (s.start + s.side)) for s in spans)]
    missing = [(0, zoom * s.side - size) for s, size in zip(spans, tile.shape[:2], strict=True)]
    # Unlike other padding, a mirror image means the same at every zoom.
    return np.pad(tile, [*missing, (0, 0)], "symmetric") if np.any(missing) else tile


def map_tiles(
    function: Callable[..., Any], image: np.ndarray, *others: np.ndarray, halo: int = 0
) -> Any:
    """Assembles the results of `function(tile, rows, columns, *tiles_of_the_others)`.

    `rows` and `columns` tell where in `image` the tile lies. An image that is smaller than a tile
    is mirrored to fill it, and its last row and column are then named again.

    Args:
        function: returns an array or a tuple of arrays, and so does `map_tiles`.
        image: (H, W, C). Each other image and each result is (k H, k W, any C) for a whole k.
        halo: how many pixels of `image` to each side of a result affect it. Tiles overlap by
            twice this, so their joins do not show.
    """
    size, lock = image.shape[:2], threading.Lock()
    results: list[Any] = []
    one_shape = _CPU_TILE if jax.default_backend() == "cpu" else _GPU_TILE
    axes = [
        _spans(length, _sides(halo) if halo else (side,), halo)
        for length, side in zip(size, one_shape, strict=True)
    ]

    def run(spans: tuple[_Span, ...]) -> None:
        tile, *tiles = (_cut(x, len(x) // size[0], spans) for x in (image, *others))
        places = (
            np.arange(s.start, s.start + s.side).clip(max=length - 1)
            for s, length in zip(spans, size, strict=True)
        )
        parts = jax.tree.map(np.asarray, function(tile, *places, *tiles))

        def allocate(part: np.ndarray) -> np.ndarray:
            zoom = len(part) // len(tile)
            return np.empty((zoom * size[0], zoom * size[1], part.shape[-1]), part.dtype)

        def paste(result: np.ndarray, part: np.ndarray) -> None:
            zoom = len(part) // len(tile)
            kept = (slice(zoom * (s.first - s.start), zoom * (s.last - s.start)) for s in spans)
            result[tuple(slice(zoom * s.first, zoom * s.last) for s in spans)] = part[tuple(kept)]

        with lock:
            if not results:
                results.append(jax.tree.map(allocate, parts))
        jax.tree.map(paste, results[0], parts)

    run_in_threads(run, itertools.product(*axes))
    return results[0]


def sample_grid(image: np.ndarray, side: int, *, roll: int = 0) -> np.ndarray:
    """Returns side x side evenly spread pixels, starting `roll` columns in and wrapping round.

    Unlike a resized copy they keep the image's histogram, and clipped values stay clipped.
    """
    rows, columns = ((2 * np.arange(side) + 1) * size // (2 * side) for size in image.shape[:2])
    return image[rows].take((columns + roll) % image.shape[1], axis=1, mode="clip")
