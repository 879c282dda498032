"""Metering, and tone curves that roll highlights off. Light is square, (H, W, 3)."""

import jax
import jax.numpy as jnp

from gunet_jax.itmo.data.cameras import Draws, saturate, white_clipping
from gunet_jax.ops.branching import switch
from gunet_jax.ops.color import linear_to_srgb, luminance, power
from gunet_jax.ops.quantile import quantile


def hable(x: jax.Array) -> jax.Array:
    """Hable's filmic curve, before it is divided by its value at white."""
    return (x * (0.15 * x + 0.05) + 0.004) / (x * (0.15 * x + 0.5) + 0.06) - 0.02 / 0.3


def aces(x: jax.Array) -> jax.Array:
    """Narkowicz's fit to the ACES film look."""
    return x * (2.51 * x + 0.03) / (x * (2.43 * x + 0.59) + 0.14)


def metered(draw: Draws, light: jax.Array, bias: float = 0.0) -> jax.Array:
    """Exposes for the highlights or, the more `bias` the more often, for the mid-tones."""
    few = light[::4, ::4]
    by_middle = quantile(luminance(few), 0.5) / draw.uniform(0.07, 0.3) + 1e-20
    by_highlights = white_clipping(few, draw.uniform(0.02, 0.1))
    share = jnp.clip(draw.uniform(-1.2, 1.5) + bias, 0, 1)
    return light / (by_middle**share * by_highlights ** (1 - share))


def metered_for_night(draw: Draws, light: jax.Array) -> jax.Array:
    """Sometimes leaves the scene dark, so that only its lamps reach a curve's shoulder."""
    x = metered(draw, light)
    lamps = white_clipping(x[::2, ::2], jnp.exp(draw.uniform(-6.5, -4)))
    return x / jnp.where(draw.chance(0.35), jnp.maximum(lamps * draw.uniform(0.25, 1), 1), 1)


def shoulder(draw: Draws, x: jax.Array) -> jax.Array:
    """A curve with a toe and a shoulder, on each channel or, keeping colours, on the largest."""
    contrast, half, white = (
        draw.uniform(0.95, 1.5),
        jnp.exp(draw.uniform(-1.2, 0.3)),
        jnp.exp(draw.uniform(0.2, 3.5)),
    )

    def curve(x: jax.Array) -> jax.Array:
        raised = power(x / half, contrast)
        return raised / (1 + raised) * (1 + (half / white) ** contrast)

    top = x.max(axis=-1, keepdims=True) + 1e-9
    # Even a camera that keeps colours lets the brightest fade to white.
    kept = draw.chance(0.4) * draw.uniform(0.4, 1) / (1 + top / 4)
    return jnp.clip(curve(x) + kept * (x * curve(top) / top - curve(x)), 0, 1)


def filmic(draw: Draws, light: jax.Array) -> jax.Array:
    x = metered_for_night(draw, light) * jnp.exp(draw.bell(0.4))
    white = 11.2 * jnp.exp(draw.bell(0.5))
    curves = (lambda: hable(4 * x) / hable(white), lambda: aces(x), lambda: shoulder(draw, x))
    return linear_to_srgb(jnp.clip(switch(draw.choice(0.35, 0.3, 0.35), curves), 0, 1))


def picture_style(draw: Draws, light: jax.Array) -> jax.Array:
    """A camera's own JPEG: the sensor clips, and an S-shaped curve brightens the mid-tones."""
    x = jnp.minimum(light / white_clipping(light[::2, ::2], jnp.exp(draw.uniform(-5.5, -1.4))), 1)
    curved = 1 - power(1 - power(x, draw.uniform(1, 1.45)), draw.uniform(1.3, 3.8))
    photo = linear_to_srgb(curved + draw.uniform(0, 0.25) * (x - curved))
    return jnp.minimum(saturate(photo, draw.uniform(0.95, 1.2)), 1)
