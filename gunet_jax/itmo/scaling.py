"""Ways to give relative light a unit. Images are (H, W, 3)."""

import jax
import jax.numpy as jnp

from gunet_jax.ops.color import Image, luma, luminance, smoothstep, srgb_to_linear
from gunet_jax.ops.quantile import quantile


def to_1000_nits(truth: jax.Array) -> jax.Array:
    """Puts the 99.9th percentile of luminance at 1000 cd/m^2."""
    return truth * (1000 / jnp.maximum(quantile(luminance(truth), 0.999), 1e-20))


def well_exposed(photo: Image) -> Image:
    """(..., 1): every channel under 240 and luma over 40, of 255."""
    return (photo.max(axis=-1, keepdims=True) < 239.5 / 255) & (luma(photo) > 40 / 255)


def mean_log_gain(prediction: jax.Array, truth: jax.Array, weight: jax.Array) -> jax.Array:
    """The mean ratio of luminances. Unlike a median it is smooth: fit for a loss and for video."""
    weight = weight + 1e-20
    log_ratio = jnp.log((luminance(truth) + 1e-9) / (luminance(prediction) + 1e-9))
    return jnp.exp(jnp.sum(weight * log_ratio) / jnp.sum(weight))


def sdr_white_gain(photo: jax.Array, light: jax.Array) -> jax.Array:
    """The factor that lets mid-tones keep their linearised brightness, making 1.0 SDR white.

    A photo with no mid-tones goes by its brightest parts, so samples should include its peak.
    """
    weight = smoothstep(luma(photo), 0.1, 0.35) * smoothstep(
        photo.max(axis=-1, keepdims=True), 0.95, 0.75
    )
    linear = srgb_to_linear(photo)
    return mean_log_gain(light, linear, weight + 1e-4 * luminance(linear))
