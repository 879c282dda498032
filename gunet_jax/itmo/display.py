"""From scene light to what an HDR screen shows: the photo's own look, with raised highlights.

`headroom` is the screen's peak over SDR white. Functions take a tile of a photo and its light.
"""

import jax
import jax.numpy as jnp

from gunet_jax.inference.compiling import jit_network
from gunet_jax.media import primaries
from gunet_jax.ops.color import (
    luminance,
    power,
    smoothstep,
    srgb_to_linear,
    to_unit_range,
    weighted_channels,
)
from gunet_jax.ops.cpu import stored

SDR_WHITE_NITS = 203.0
_TO_BT2020 = primaries.conversion(primaries.BT709, primaries.BT2020).T.tolist()


def _linear(tile: jax.Array) -> jax.Array:
    if tile.dtype != jnp.uint8:
        return stored(srgb_to_linear(to_unit_range(tile)))
    table = stored(srgb_to_linear(to_unit_range(jnp.arange(256, dtype=jnp.uint8))))
    return stored(table[tile])


def _brightest(rgb: jax.Array) -> jax.Array:
    return jnp.maximum(jnp.maximum(rgb[..., :1], rgb[..., 1:2]), rgb[..., 2:])


def display_gain(sdr: jax.Array, light: jax.Array, headroom: float) -> jax.Array:
    """(..., 1): 1 in shadows and mid-tones, and never so much that a channel passes the peak."""
    top = jnp.maximum(_brightest(sdr), 1e-6)
    rise = jnp.maximum(luminance(light) / jnp.maximum(luminance(sdr), 1e-6) - 1, 0)
    rise *= smoothstep(top, 0.35, 0.9)
    room = headroom / top - 1
    # Saturates at `room`, but `headroom` is also all that a gain map may store.
    return jnp.minimum(1 + rise * room / (rise + room), headroom)


def pq_encode(nits: jax.Array) -> jax.Array:
    """SMPTE ST 2084."""
    raised = power(nits / 10000, 2610 / 16384)
    return power((3424 + 77216 * raised) / (4096 + 76544 * raised), 2523 / 32)


@jit_network
def gain_map_codes(tile: jax.Array, light: jax.Array, headroom: float) -> jax.Array:
    """(..., 1) uint8, linear in stops from 0 to the headroom's."""
    gain = stored(display_gain(_linear(tile), light, headroom))
    return jnp.round(255 * jnp.log(gain) / jnp.log(headroom)).astype(jnp.uint8)


@jit_network
def pq_codes(tile: jax.Array, light: jax.Array, headroom: float) -> jax.Array:
    """(..., 3) uint16, full-range BT.2100 PQ."""
    sdr = _linear(tile)
    nits = stored(SDR_WHITE_NITS * display_gain(sdr, light, headroom))
    wide = stored(
        jnp.concatenate([nits * weighted_channels(sdr, row) for row in _TO_BT2020], axis=-1)
    )
    return jnp.round(65535 * jnp.minimum(pq_encode(wide), 1)).astype(jnp.uint16)
