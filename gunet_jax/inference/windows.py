"""A convolutional network over an image of any size, in overlapping windows of a few shapes."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from gunet_jax.inference.lanes import in_lanes

# Few, because each pair of them compiles once. The last holds a quarter of 1080 rows.
_SIDES = (64, 128, 192, 256, 272)


class _Span(NamedTuple):
    """A window along one axis, and the part of it that is kept."""

    start: int
    side: int
    first: int
    last: int


def _spans(size: int, halo: int) -> list[_Span]:
    """The cheapest cover. A window needs no halo where it meets the image's border."""

    def count(side: int) -> int:
        return max(-(-(size - 2 * halo) // (side - 2 * halo)), 1)

    side = min(_SIDES, key=lambda side: count(side) * side)
    starts = np.linspace(0, max(size - side, 0), count(side)).round().astype(int).tolist()
    joins = [0, *((a + side + b) // 2 for a, b in itertools.pairwise(starts)), size]
    return [_Span(start, side, *joins[i : i + 2]) for i, start in enumerate(starts)]


def map_windows(
    function: Callable[..., Sequence[jax.Array]], images: Sequence[np.ndarray], *, halo: int
) -> list[np.ndarray]:
    """Assembles the results of `function(*windows)`.

    Every input and result is (k h, k w, C) for some whole k, and the first input is (h, w, C).
    An image smaller than a window is mirrored to fill it, which means the same at every k.
    """
    height, width = images[0].shape[:2]
    results: dict[int, np.ndarray] = {}

    def window(image: np.ndarray, rows: _Span, columns: _Span) -> np.ndarray:
        k = len(image) // height
        part = image[tuple(slice(k * s.start, k * (s.start + s.side)) for s in (rows, columns))]
        missing = [(0, k * s.side - n) for s, n in zip((rows, columns), part.shape, strict=False)]
        return np.pad(part, [*missing, (0, 0)], "symmetric")

    def store(spans: tuple[_Span, _Span]) -> None:
        parts = function(*(window(image, *spans) for image in images))
        for i, part in enumerate(map(np.asarray, parts)):
            k = len(part) // spans[0].side
            # Whichever lane ends first makes the array.
            result = results.setdefault(
                i, np.empty((k * height, k * width, part.shape[-1]), part.dtype)
            )
            kept = tuple(slice(k * (s.first - s.start), k * (s.last - s.start)) for s in spans)
            result[tuple(slice(k * s.first, k * s.last) for s in spans)] = part[kept]

    in_lanes(store, itertools.product(_spans(height, halo), _spans(width, halo)))
    return list(results.values())
