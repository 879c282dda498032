"""Tells grain and JPEG steps from detail, so that a steep gain does not magnify them.

A guided filter of the photo by itself is fitted on a small copy. Applying it is pointwise.
"""

import jax
import jax.numpy as jnp

from gunet_jax.itmo.rendering import mixed
from gunet_jax.ops.color import smoothstep
from gunet_jax.ops.resize import blur_planes, mean_planes


def fit_base(planes: jax.Array, cells: int, grain: float) -> jax.Array:
    """(4, cells, cells): how much of a pixel is smoothed away, and that times the local colour.

    Args:
        planes: (3, H, W) samples of the photo.
        grain: the standard deviation at which half of a texture is smoothed away.
    """
    luma = mixed(planes)
    means = mean_planes(jnp.concatenate([planes, (luma * luma)[None]]), cells)
    means = blur_planes(means, 0.7 / cells)
    colour, level = means[:3], mixed(means[:3])
    # Squaring makes the choice sharper than the guided filter's own, which would leave halos.
    flatness = 1 / (1 + ((means[3] - level * level) / grain**2) ** 2)
    # Shadows get no steep gain, and their curve is best applied to each pixel's own value.
    flatness *= smoothstep(level, 0.15, 0.35)
    return jnp.concatenate([flatness[None], flatness[None] * colour])


def without_grain(planes: jax.Array, base: jax.Array, grain: float) -> jax.Array:
    """`base` is that of `fit_base`, at the size of the (3, H, W) planes."""
    texture = base[:1] * planes - base[1:]
    # What stands far out, such as a star that the samples missed, is no grain.
    return planes - texture * smoothstep(abs(texture), 4 * grain, 2 * grain)
