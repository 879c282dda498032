"""How today's cameras, phones and editors develop a scene."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from gunet_jax.itmo.data import cameras, curves, local_tones
from gunet_jax.itmo.data.cameras import Draws
from gunet_jax.ops.branching import switch

# Each style's share of the photos. The rest are taken by the cameras that clip.
_STYLES = {
    curves.picture_style: 0.10,
    curves.filmic: 0.18,
    local_tones.exposure_fusion: 0.10,
    local_tones.compressed_base: 0.05,
    local_tones.compressed_range: 0.05,
}


def develop(key: jax.Array, light: jax.Array) -> jax.Array:
    """Photographs square (H, W, 3) light in any style, and sometimes fades the result."""
    camera, grain, scalars = jax.random.split(key, 3)
    draw = Draws(scalars)
    noise = draw.chance(0.5) * draw.uniform(0, 1.5) / 255

    def with_grain(style: Callable[[Draws, jax.Array], jax.Array]) -> jax.Array:
        photo = style(Draws(camera), light)
        return jnp.clip(photo + noise * (photo < 1) * cameras.unit_noise(grain, light.shape), 0, 1)

    styles = [partial(with_grain, style) for style in _STYLES]
    # The styles here cover most of what the cameras' edited curve does.
    clipping = partial(cameras.develop, camera, light, (0.29, 0.28, 0.35, 0.05, 0.03))
    photo = switch(draw.choice(*_STYLES.values(), 1 - sum(_STYLES.values())), [*styles, clipping])
    white = 1 - draw.chance(0.12) * draw.uniform(0, 0.15)
    matte = draw.chance(0.05) * draw.uniform(0, 0.13)
    return matte + (white - matte) * photo
