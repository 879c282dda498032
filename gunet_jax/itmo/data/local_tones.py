"""Local tone mapping of square (H, W, 3) light, to display values in [0, 1].

The gradient domain is left out on purpose, so that evaluation has a family that no model saw.
"""

import jax
import jax.numpy as jnp
import numpy as np

from gunet_jax.itmo.data.cameras import Draws, saturate, white_clipping
from gunet_jax.itmo.data.curves import metered, metered_for_night, shoulder
from gunet_jax.ops.color import linear_to_srgb, luminance
from gunet_jax.ops.resize import blur_planes, transform_planes


def _binomial_filter(side: int) -> np.ndarray:
    """The five taps of a Gaussian pyramid, as a matrix that mirrors the axis at its ends."""
    padded = np.pad(np.eye(side, dtype=np.float32), [(2, 2), (0, 0)], "reflect")
    return np.sum(
        [tap / 16 * padded[i : i + side] for i, tap in enumerate((1, 4, 6, 4, 1))], axis=0
    )


def blend_pyramids(
    images: jax.Array, weights: jax.Array, coarsest: jax.Array | int = 1
) -> jax.Array:
    """Burt and Adelson's blend of (K, 3, H, H) images, by (K, 1, H, H) weights that sum to 1.

    As in the usual tools, each level keeps the even pixels, so coarse levels lean to the top left.
    The last level is the first whose side is at most `coarsest`.
    """
    side, plain = images.shape[-1], (weights * images).sum(axis=0)
    if side == 1:
        return plain
    down, up = _binomial_filter(side)[::2], 2 * _binomial_filter(side)[:, ::2]
    small, small_weights = (transform_planes(x, down, down) for x in (images, weights))
    detail = (weights * (images - transform_planes(small, up, up))).sum(axis=0)
    broad = transform_planes(blend_pyramids(small, small_weights, coarsest), up, up)
    return jnp.where(side <= coarsest, plain, broad + detail)


def exposure_fusion(draw: Draws, light: jax.Array) -> jax.Array:
    """Mertens et al. 2007, on a bracket of three."""
    stops = (2.1 + draw.bell(1.0)) * np.array([-1, 0, 1]) + draw.bell(0.7)
    planes = jnp.moveaxis(metered(draw, light, bias=1.3), -1, 0)[None]
    frames = linear_to_srgb(jnp.minimum(planes * 2 ** stops[:, None, None, None], 1))
    grey = frames.mean(axis=1)
    around = sum(jnp.roll(grey, shift, axis) for shift in (-1, 1) for axis in (1, 2))
    contrast = abs(around - 4 * grey) + 2e-3
    saturation = jnp.sqrt(((frames - grey[:, None]) ** 2).mean(axis=1)) + 2e-3
    exposedness = -((frames - 0.5) ** 2).sum(axis=1) / 0.08
    logits = draw.chance(0.75) * jnp.log(contrast * saturation)
    logits += jnp.clip(draw.uniform(-0.4, 2), 0, 1) * exposedness
    weights = jax.nn.softmax(logits, axis=0)[:, None]
    # Programs differ in these ways, and a network would otherwise recognise only one of them.
    coarsest = jnp.where(draw.chance(0.6), 1, 2 ** draw.uniform(1, 4))
    upside_down, mirrored = draw.chance(0.2), draw.chance(0.2)

    def turned(x: jax.Array) -> jax.Array:
        x = jnp.where(upside_down, x[..., ::-1, :], x)
        return jnp.where(mirrored, x[..., ::-1], x)

    fused = turned(blend_pyramids(turned(frames), turned(weights), coarsest))
    return jnp.clip(jnp.moveaxis(fused, 0, -1), 0, 1)


def _base_layer(draw: Draws, log_grey: jax.Array) -> jax.Array:
    """A guided filter of the plane by itself, with a Gaussian window of random width."""
    sigma = jnp.exp(draw.uniform(-4, -2.2))
    mean, square = blur_planes(jnp.stack([log_grey, log_grey**2]), sigma)
    variance = jnp.maximum(square - mean**2, 0)
    a = variance / (variance + jnp.exp(draw.uniform(-2.5, 1.5)))
    a, b = blur_planes(jnp.stack([a, (1 - a) * mean]), sigma)
    return a * log_grey + b


def compressed_base(draw: Draws, light: jax.Array) -> jax.Array:
    """Pulls the base layer's highlights down and lifts its shadows, and keeps the detail."""
    x = metered_for_night(draw, light)
    base = _base_layer(draw, jnp.log(luminance(x)[..., 0] / 0.2 + 0.01))
    over = (base + jnp.sqrt(base**2 + 0.5)) / 2
    log_gain = -draw.uniform(0.15, 0.7) * over - draw.uniform(0, 0.5) * (base - over)
    x *= jnp.exp(log_gain + draw.uniform(-0.1, 0.6))[..., None]
    photo = linear_to_srgb(jnp.where(draw.chance(0.75), shoulder(draw, x), jnp.minimum(x, 1)))
    photo += draw.uniform(0, 0.4) * (photo * photo * (3 - 2 * photo) - photo)
    return jnp.minimum(saturate(photo, draw.uniform(0.95, 1.2)), 1)


def _flatter_bands(draw: Draws, log_grey: jax.Array) -> jax.Array:
    """Li et al. 2005: each octave of detail is weakened where it is strong."""
    exponent, knee = draw.uniform(-0.55, -0.1), jnp.exp(draw.uniform(-2.5, -0.7))
    rest, bands = log_grey, jnp.zeros_like(log_grey)
    for sigma in 2.0 ** np.arange(-7, -2):
        band = rest - blur_planes(rest, sigma)
        bands += band * (1 + blur_planes(abs(band), 1.5 * sigma) / knee) ** exponent
        rest -= band
    return bands + draw.uniform(0.5, 1) * rest


def compressed_range(draw: Draws, light: jax.Array) -> jax.Array:
    """As HDR programs do, flattens the broad contrasts and then exposes for the highlights."""
    x = metered(draw, light, bias=3)
    log_grey = jnp.log(luminance(x)[..., 0] / 0.2 + 0.01)
    flatter_base = log_grey - draw.uniform(0.15, 0.65) * _base_layer(draw, log_grey)
    flatter = jnp.where(draw.chance(0.6), _flatter_bands(draw, log_grey), flatter_base)
    x *= jnp.exp(flatter - log_grey)[..., None]
    x /= white_clipping(x[::2, ::2], jnp.exp(draw.uniform(-6, -2.8)))
    return jnp.minimum(saturate(linear_to_srgb(jnp.minimum(x, 1)), draw.uniform(0.9, 1.1)), 1)
