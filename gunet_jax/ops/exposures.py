"""Ordinary pictures of HDR light."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from gunet_jax.ops.color import linear_to_srgb

STOPS = (0, -2, -4, -6)


def to_picture(light: jax.Array) -> jax.Array:
    """Encodes linear light as 8-bit sRGB, clipped at 1.0."""
    return jnp.round(255 * linear_to_srgb(jnp.clip(light, 0, 1))).astype(jnp.uint8)


@jax.jit
def exposure_strip(light: jax.Array, stops: Sequence[float] = STOPS) -> jax.Array:
    """The same (H, W, 3) light at several exposures, side by side."""
    return jnp.concatenate([to_picture(light * 2.0**stop) for stop in stops], axis=1)
