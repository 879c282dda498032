"""The 8-bit inputs that evaluation makes from a true HDR image."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from gunet_jax.itmo.data import cameras
from gunet_jax.itmo.data.curves import aces, hable
from gunet_jax.itmo.data.tone_mappers import cull
from gunet_jax.itmo.evaluation.local_operators import attenuate_gradients, fuse_exposures
from gunet_jax.media.photo import through_jpeg
from gunet_jax.ops.color import linear_to_srgb, power, to_unit_range
from gunet_jax.ops.depth import with_depth
from gunet_jax.ops.jpeg import simulate_jpeg

PAPER_CONDITIONS = ("optimal", "culling")
RELEASE_CONDITIONS = (*PAPER_CONDITIONS, "camera")
FILMIC_CONDITIONS = ("hable", "aces")
MODERN_CONDITIONS = (*FILMIC_CONDITIONS, "fusion", "gradient")
"""Highlights rolled off or tone-mapped. No model here is trained on the gradient domain."""
REAL_CONDITION = "real"
"""A real photo, which came with the HDR image."""


@jax.jit
def _develop(key: jax.Array, light: jax.Array) -> dict[str, jax.Array]:
    settings, grain = jax.random.split(key)
    draw = cameras.Draws(settings)
    exposed = light / cameras.white_clipping(light, draw.uniform(0.03, 0.08))
    noisy = jnp.clip(cameras.add_sensor_noise(exposed, jax.random.normal(grain, light.shape)), 0, 1)
    photos = {
        "optimal": power(light / cameras.optimal_white(light), 1 / 2.2),
        "culling": power(cull(light, 0.1, 0.9), 1 / 2.2),
        "camera": cameras.sigmoid_response(noisy, draw.uniform(0.7, 1), draw.uniform(0.3, 0.8)),
        "hable": linear_to_srgb(hable(4 * exposed) / hable(jnp.array(11.2))),
        "aces": linear_to_srgb(aces(exposed)),
    }
    return {
        name: jnp.round(jnp.clip(photo, 0, 1) * 255).astype(jnp.uint8)
        for name, photo in photos.items()
    }


@jax.jit
def through_simulated_jpeg(photo: jax.Array, *, quality: int) -> jax.Array:
    """Stands in for `through_jpeg` during training, which must run without an image library."""
    height, width, _ = photo.shape
    padded = jnp.pad(to_unit_range(photo), [(0, -height % 16), (0, -width % 16), (0, 0)], "edge")
    return with_depth(simulate_jpeg(padded, quality)[:height, :width], np.uint8)


def make_inputs(
    light: np.ndarray,
    seed: int,
    conditions: Sequence[str] = RELEASE_CONDITIONS + MODERN_CONDITIONS,
    compress: Callable = through_jpeg,
) -> dict[str, np.ndarray]:
    """An (H, W, 3) uint8 photo for each condition."""
    photos = jax.device_get(_develop(jax.random.key(seed), light))
    photos["camera"] = np.asarray(compress(photos["camera"], quality=90))
    local = {"fusion": fuse_exposures, "gradient": attenuate_gradients}
    return {name: local[name](light) if name in local else photos[name] for name in conditions}
