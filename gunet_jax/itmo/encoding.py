"""The values that HDR files store, for a tile of a photo or of light.

A `matrix` is one from `primaries.conversion`, which leads to the primaries of the file.
"""

import jax
import jax.numpy as jnp
import numpy as np

from gunet_jax.inference.compiling import jit_network
from gunet_jax.inference.cpu.barrier import materialize
from gunet_jax.itmo.display import SDR_WHITE_NITS, linear
from gunet_jax.media.color.primaries import BT709, BT2020, conversion
from gunet_jax.ops.color import power, weighted_channels

STOPS_PER_CODE = 1 / 8192
BT709_TO_BT2020 = conversion(BT709, BT2020)


def _converted(light: jax.Array, matrix: np.ndarray) -> jax.Array:
    channels = [weighted_channels(light, tuple(matrix[:, i])) for i in range(3)]
    return materialize(jnp.concatenate(channels, axis=-1))


def pq_encode(nits: jax.Array) -> jax.Array:
    """SMPTE ST 2084."""
    raised = power(nits / 10000, 2610 / 16384)
    return power((3424 + 77216 * raised) / (4096 + 76544 * raised), 2523 / 32)


@jit_network
def half_floats(light: jax.Array, matrix: np.ndarray | None) -> jax.Array:
    """Colours that the file's primaries do not span get negative values."""
    light = light if matrix is None else _converted(light, matrix)
    return jnp.clip(light, -65504, 65504).astype(jnp.float16)


@jit_network
def stop_codes(gain: jax.Array) -> jax.Array:
    """(..., 1) uint16, in steps of `STOPS_PER_CODE`."""
    return jnp.round(jnp.log2(gain) / STOPS_PER_CODE).clip(0, 65535).astype(jnp.uint16)


@jit_network
def pq_codes_of_light(light: jax.Array, matrix: np.ndarray) -> jax.Array:
    """(..., 3) uint16, full-range BT.2100 PQ."""
    nits = jnp.minimum(SDR_WHITE_NITS * _converted(light, matrix), 10000)
    return jnp.round(65535 * jnp.minimum(pq_encode(nits), 1)).astype(jnp.uint16)


@jit_network
def pq_codes(tile: jax.Array, gain: jax.Array, matrix: np.ndarray = BT709_TO_BT2020) -> jax.Array:
    """The same for a photo that a screen raises by `gain`."""
    return pq_codes_of_light(materialize(linear(tile) * gain), matrix)
