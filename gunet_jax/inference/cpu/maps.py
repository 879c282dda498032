"""Interpolating small maps over a tile, by matrix products that skip what the tile cannot see."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from gunet_jax.inference.cpu.barrier import materialize, tuned_for_cpu


def _weights(positions: jax.Array, size: int) -> jax.Array:
    return materialize(jnp.maximum(1 - abs(positions[:, None] - np.arange(size)[None]), 0))


def interpolate_maps(maps: jax.Array, down: jax.Array, across: jax.Array) -> list[jax.Array]:
    """Reads each of (K, h, w) maps at in-range, fractional rows, which ascend, and columns."""
    _, height, width = maps.shape

    def read(rows: jax.Array, down: jax.Array) -> list[jax.Array]:
        wide = jnp.matmul(rows, _weights(across, width).T, precision="highest")
        weights = _weights(down, rows.shape[1])
        return [jnp.matmul(weights, plane, precision="highest") for plane in wide]

    def read_band(band: int) -> list[jax.Array]:
        first = jnp.minimum(down[0].astype(jnp.int32), height - band)
        return read(jax.lax.dynamic_slice_in_dim(maps, first, band, axis=1), down - first)

    if not tuned_for_cpu.value:
        return read(maps, down)
    # A tile of a large image lies within a narrow band of the maps.
    bands = [height // 8, height // 4 + 4, height]
    too_narrow = jnp.sum(down[-1] - down[0] + 2 >= np.array(bands[:-1]))
    return jax.lax.switch(too_narrow, [functools.partial(read_band, band) for band in bands])
