"""What every method shares on the way to a screen: the settings, and a gain from scene light.

`headroom` is the screen's peak over SDR white.
"""

import jax
import jax.numpy as jnp

from gunet_jax.errors import InputError
from gunet_jax.inference.compiling import jit_network
from gunet_jax.inference.cpu.barrier import materialize
from gunet_jax.media.color.spaces import SDR_WHITE_NITS
from gunet_jax.ops.color import (
    luminance,
    power,
    smoothstep,
    srgb_to_linear,
    to_unit_range,
)

_DEEP_SHADOW = 0.01


def check_settings(strength: float, peak_nits: float) -> None:
    if not 0 <= strength <= 2:
        raise InputError(f"the strength must be from 0 to 2, got {strength:g}")
    if not SDR_WHITE_NITS < peak_nits <= 10000:
        raise InputError(f"the peak must be above 203 and at most 10000 nits, got {peak_nits:g}")


def linear(tile: jax.Array) -> jax.Array:
    """The light that an ordinary screen shows for a tile of any type."""
    if tile.dtype != jnp.uint8:
        return materialize(srgb_to_linear(to_unit_range(tile)))
    table = materialize(srgb_to_linear(to_unit_range(jnp.arange(256, dtype=jnp.uint8))))
    return materialize(table[tile])


def _brightest(rgb: jax.Array) -> jax.Array:
    return jnp.maximum(jnp.maximum(rgb[..., :1], rgb[..., 1:2]), rgb[..., 2:])


@jit_network
def gain_from_light(tile: jax.Array, light: jax.Array, headroom: float) -> jax.Array:
    """The (..., 1) gain is 1 in shadows and mid-tones, and lets no channel pass the peak."""
    sdr = linear(tile)
    top = jnp.maximum(_brightest(sdr), 1e-6)
    rise = jnp.maximum(luminance(light) / jnp.maximum(luminance(sdr), 1e-6) - 1, 0)
    rise *= smoothstep(top, 0.35, 0.9)
    room = headroom / top - 1
    # Saturates at `room`, but `headroom` is also all that a gain map may store.
    return jnp.minimum(1 + rise * room / (rise + room), headroom)


def with_strength(plain: jax.Array, light: jax.Array, strength: float | jax.Array) -> jax.Array:
    """Scales, in stops, the difference between the light and the photo's `plain` linear values."""
    # Without the offset, a strength above 1 would raise black without bound.
    ratio = (light + _DEEP_SHADOW) / (plain + _DEEP_SHADOW)
    return jnp.maximum(plain + (plain + _DEEP_SHADOW) * (power(ratio, strength) - 1), 0)


@jit_network
def raised(tile: jax.Array, gain: jax.Array) -> jax.Array:
    return linear(tile) * gain
