"""The values that HDR files store, for a tile of a photo and the gain that a screen gives it."""

import jax
import jax.numpy as jnp

from gunet_jax.inference.compiling import jit_network
from gunet_jax.inference.cpu.barrier import materialize
from gunet_jax.itmo.display import SDR_WHITE_NITS, linear
from gunet_jax.media import primaries
from gunet_jax.ops.color import power, weighted_channels

_TO_BT2020 = primaries.conversion(primaries.BT709, primaries.BT2020).T.tolist()


def pq_encode(nits: jax.Array) -> jax.Array:
    """SMPTE ST 2084."""
    raised = power(nits / 10000, 2610 / 16384)
    return power((3424 + 77216 * raised) / (4096 + 76544 * raised), 2523 / 32)


@jit_network
def gain_map_codes(gain: jax.Array, headroom: float) -> jax.Array:
    """(..., 1) uint8, linear in stops from 0 to the headroom's."""
    return jnp.round(255 * jnp.log(gain) / jnp.log(headroom)).astype(jnp.uint8)


@jit_network
def pq_codes(tile: jax.Array, gain: jax.Array) -> jax.Array:
    """(..., 3) uint16, full-range BT.2100 PQ."""
    sdr = linear(tile)
    nits = materialize(SDR_WHITE_NITS * gain)
    wide = materialize(
        jnp.concatenate([nits * weighted_channels(sdr, row) for row in _TO_BT2020], axis=-1)
    )
    return jnp.round(65535 * jnp.minimum(pq_encode(wide), 1)).astype(jnp.uint16)
