"""Losses of one example; the task averages them over the batch."""

import jax
import jax.numpy as jnp
import optax

from gunet_jax.itmo.rendering import could_be_print
from gunet_jax.itmo.scaling import mean_log_gain, well_exposed
from gunet_jax.metrics.pu import PU21_BRIGHTEST, PU21_PEAK, pu21_unclipped
from gunet_jax.ops.color import power, weighted_channels

# 34 dB. Without a floor, the easiest examples would have the largest gradients.
_ERROR_FLOOR = 10**-3.4


def l1_cosine(prediction: jax.Array, target: jax.Array, photo: jax.Array) -> jax.Array:
    """The paper's: L1 + 5 x cosine distance between RGB vectors, on linear values in [0, 1]."""

    def dot(a: jax.Array, b: jax.Array) -> jax.Array:
        return weighted_channels(a * b, (1, 1, 1))  # A sum over so short an axis is slow.

    lengths = [jax.lax.rsqrt(dot(rgb, rgb) + 1e-20) for rgb in (prediction, target)]
    cosine = dot(prediction, target) * lengths[0] * lengths[1]
    return jnp.abs(prediction - target).mean() + 5 * (1 - cosine).mean()


def pu21_log_error(
    prediction: jax.Array, target: jax.Array, photo: jax.Array, weight: jax.Array | float = 1.0
) -> jax.Array:
    """Minus PU21-PSNR, in bels, after matching exposure. `target` is in cd/m^2."""
    prediction *= mean_log_gain(prediction, target, weight * well_exposed(photo) + 1e-6)
    # Past PU21's range, only too little light is an error.
    prediction = jnp.where(
        target > PU21_BRIGHTEST, jnp.minimum(prediction, PU21_BRIGHTEST), prediction
    )
    target = jnp.minimum(target, PU21_BRIGHTEST)
    error = pu21_unclipped(prediction, power) - pu21_unclipped(target, power)
    return jnp.log10(jnp.mean(weight * (error / PU21_PEAK) ** 2) + _ERROR_FLOOR)


def print_error(logits: jax.Array, is_print: jax.Array, photo: jax.Array) -> jax.Array:
    """The cross-entropy of (H, W) logits, over the pixels that are bright enough to be print."""
    weight = could_be_print(photo.max(axis=-1))
    errors = weight * (1 + 2 * is_print) * optax.sigmoid_binary_cross_entropy(logits, is_print)
    # Print counts thrice, since one missed letter shows more than one dimmed glint.
    # Dividing by the root lets a few lamps count beside a wide sky.
    return errors.mean() / jnp.sqrt(weight.mean() + 1e-3)
