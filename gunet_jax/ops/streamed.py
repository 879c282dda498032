"""Window means of a large image on a CPU, a row at a time, so that all the work stays in cache."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from gunet_jax.ops.box import Arrays, sum_by_runs, window_counts

_SHORTEST_SIDE = 512
_FAN_IN = 4
# Up to this radius, adding a window's rows afresh costs less than keeping sums of them.
_SHORT_RADIUS = 2
_ALLOWED = contextvars.ContextVar("streaming", default=True)


@contextlib.contextmanager
def without_streaming() -> Iterator[None]:
    """Use this to trace a program for another runtime, in which a loop over rows would be slow."""
    token = _ALLOWED.set(False)
    try:
        yield
    finally:
        _ALLOWED.reset(token)


def is_worth_streaming(image: jax.Array) -> bool:
    is_large = min(image.shape[-3:-1]) >= _SHORTEST_SIDE
    return is_large and _ALLOWED.get() and jax.default_backend() == "cpu"


def _row(x: jax.Array, index: ArrayLike) -> jax.Array:
    return lax.dynamic_slice_in_dim(x, index, 1, x.ndim - 3, allow_negative_indices=False)


def _with_rows(images: Arrays, rows: Arrays, index: jax.Array) -> Arrays:
    return [
        lax.dynamic_update_slice_in_dim(x, row, index, x.ndim - 3, allow_negative_indices=False)
        for x, row in zip(images, rows, strict=True)
    ]


def _blank(row: jax.Array, height: int) -> jax.Array:
    return jnp.zeros_like(row, shape=(*row.shape[:-3], height, *row.shape[-2:]))


def _sum_across(row: jax.Array, radius: int, scratch: Arrays) -> tuple[jax.Array, Arrays]:
    """Returns a row's window sums, and `scratch`: rows with `radius` more zeros at each end.

    Runs are stored in those, or XLA would sum each again for every longer run that holds it.
    """
    stored: list[jax.Array] = []

    def store(values: jax.Array, start: int) -> jax.Array:
        stored.append(lax.dynamic_update_slice_in_dim(scratch[len(stored)], values, start, -2))
        return stored[-1]

    def join(runs: jax.Array, count: int, spacing: int) -> jax.Array:
        size = runs.shape[-2] - (count - 1) * spacing
        parts = (runs[..., i * spacing : i * spacing + size, :] for i in range(count))
        return store(functools.reduce(jnp.add, parts), 0)

    total = sum_by_runs(store(row, radius), row.ndim - 2, 2 * radius + 1, join, _FAN_IN)
    return total, [*stored, *scratch[len(stored) :]]


def streamed_means(
    before: Callable[..., Arrays],
    after: Callable[..., Arrays],
    images: Arrays,
    radius: tuple[int, int],
) -> Arrays:
    """Does what `box.between_means` does, but has no derivative.

    It goes down the image in blocks as tall as a window (van Herk 1992). Each window is an end of
    its block's first window, plus a start of the rows below that. So nothing is subtracted, and a
    bright pixel spoils no other window.
    """
    height, width = images[0].shape[-3:-1]
    down, across = min(radius[0], height - 1), min(radius[1], width - 1)
    tall = 2 * down + 1
    counts = window_counts(height, down)[:, None, None], window_counts(width, across)[None, :, None]
    row_shares, column_shares = (jnp.asarray(1 / n, images[0].dtype) for n in counts)

    def rows(i: ArrayLike) -> Arrays:
        return [_row(x, i) for x in images]

    zeros = [_blank(x, 1) for x in before(*rows(0))]
    margins = [(0, 0)] * (zeros[0].ndim - 2) + [(across, across), (0, 0)]

    def finish(i: jax.Array, columns: Arrays, scratch: tuple, results: Arrays) -> tuple:
        """Writes row `i`, from the sums down its windows."""
        totals, scratch = zip(
            *(_sum_across(x, across, room) for x, room in zip(columns, scratch, strict=True)),
            strict=True,
        )
        share = lax.broadcast_to_rank(_row(row_shares, i) * column_shares, zeros[0].ndim)
        return scratch, _with_rows(results, after([share * x for x in totals], *rows(i)), i)

    def short_window(i: jax.Array, carry: tuple) -> tuple:
        lines = [
            [jnp.where((j >= 0) & (j < height), x, 0) for x in before(*rows(j))]
            for j in (i + k for k in range(-down, down + 1))
        ]
        return finish(i, [functools.reduce(jnp.add, x) for x in zip(*lines, strict=True)], *carry)

    def block(number: jax.Array, carry: tuple) -> tuple:
        (ends, scratch, results), top = carry, number * tall
        first, last = jnp.maximum(top - down, 0), jnp.minimum(top + down, height - 1)

        def climb(k: jax.Array, carry: tuple[Arrays, Arrays]) -> tuple[Arrays, Arrays]:
            sums = list(map(jnp.add, carry[0], before(*rows(last - k))))
            # An index past the end is clamped, and the right row overwrites it later.
            return sums, _with_rows(carry[1], sums, last - k - first)

        _, ends = lax.fori_loop(0, last - first + 1, climb, (zeros, ends))

        def descend(i: jax.Array, carry: tuple) -> tuple:
            starts, scratch, results = carry
            is_new = (i > top) & (i + down < height)
            lowest = (jnp.where(is_new, x, 0) for x in before(*rows(i + down)))
            starts = list(map(jnp.add, starts, lowest))
            above = (_row(end, jnp.maximum(i - down, 0) - first) for end in ends)
            return starts, *finish(i, list(map(jnp.add, starts, above)), scratch, results)

        bottom = jnp.minimum(top + tall, height)
        return ends, *lax.fori_loop(top, bottom, descend, (zeros, scratch, results))[1:]

    scratch = tuple([jnp.pad(x, margins)] * (2 * across + 1).bit_length() for x in zeros)
    results = [_blank(x, height) for x in after(zeros, *rows(0))]
    if down <= _SHORT_RADIUS:
        return lax.fori_loop(0, height, short_window, (scratch, results))[1]
    ends = [_blank(x, min(tall, height - down)) for x in zeros]
    return lax.fori_loop(0, -(-height // tall), block, (ends, scratch, results))[2]
