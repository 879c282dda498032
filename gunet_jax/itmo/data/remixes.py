"""Makes new scenes from square views, since a long run would learn a few hundred by heart."""

import jax
import jax.numpy as jnp

from gunet_jax.itmo.data.cameras import Draws, unit_noise
from gunet_jax.models.blocks import soft_limit
from gunet_jax.ops.color import luminance, smoothstep
from gunet_jax.ops.resize import blur_planes, resize_planes


def _log_grey(light: jax.Array) -> jax.Array:
    return jnp.log(luminance(light)[..., 0] + 1e-3)


def joined(key: jax.Array, light: jax.Array, other: jax.Array) -> jax.Array:
    """Sometimes shows the other view in a part of this one, about as bright."""
    scalars, field = jax.random.split(key)
    draw = Draws(scalars)
    hills = resize_planes(jax.random.normal(field, (3, 3)), light.shape[:2])
    share = draw.chance(0.3) * smoothstep(hills, 0.1, 0.14)[..., None]
    gain = jnp.exp(_log_grey(light).mean() - _log_grey(other).mean() + draw.bell(1.2))
    return (1 - share) * light + share * gain * other


def roughened(key: jax.Array, light: jax.Array) -> jax.Array:
    """Adds fine contrast, since a view of a small panorama is smoother than a photo's samples."""
    scalars, grain = jax.random.split(key)
    draw, log_grey, pixel = Draws(scalars), _log_grey(light), 1 / len(light)
    detail = soft_limit(log_grey - blur_planes(log_grey, pixel), 0.5)
    texture = blur_planes(abs(detail), pixel) * unit_noise(grain, detail.shape)
    change = draw.chance(0.7) * (draw.uniform(0, 1.2) * detail + draw.uniform(0, 1.5) * texture)
    return light * jnp.exp(change)[..., None]
