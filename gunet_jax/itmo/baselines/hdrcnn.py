"""HDRCNN (Eilertsen et al. 2017), which paints light into the clipped regions only."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from gunet_jax.models.blocks import Layers
from gunet_jax.models.fusion import TransposedConv

_VGG16_GROUPS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
_BGR_MEAN = (103.939, 116.779, 123.68)


def _adding(key: jax.Array, shape: Any, dtype: Any = jnp.float32) -> jax.Array:
    """A kernel that adds the two halves of its input."""
    return jnp.tile(jnp.eye(shape[1], dtype=dtype), (2, 1))


class HdrCnn(nn.Module):
    """Maps (N, H, W, 3) photos in [0, 1] to light, which is photo ** 2 where nothing clips."""

    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, photos: jax.Array, train: bool = False) -> jax.Array:
        layers = Layers(dtype=self.dtype)
        conv = functools.partial(nn.Conv, kernel_init=nn.initializers.he_normal(), dtype=self.dtype)

        def fuse(x: jax.Array, skip: jax.Array, name: str) -> jax.Array:
            x = nn.relu(layers.normalize(x, name, train=train))
            log_skip = jnp.log((skip / 255) ** 2 + 1 / 255)
            mix = nn.Dense(x.shape[-1], kernel_init=_adding, dtype=self.dtype)
            return mix(jnp.concatenate([x, log_skip], axis=-1))

        x, skips = 255 * photos[..., ::-1] - jnp.array([[[_BGR_MEAN]]]), []
        for features, count in _VGG16_GROUPS:
            for _ in range(count):
                x = nn.relu(conv(features, (3, 3))(x))
            skips.append(x)
            x = nn.max_pool(x, (2, 2), (2, 2), "SAME")
        x = nn.relu(layers.normalize(conv(512, (3, 3))(x), "middle", train=train))
        for i, skip in enumerate(reversed(skips)):
            _, height, width, features = skip.shape
            x = fuse(TransposedConv(features, layers)(x)[:, :height, :width], skip, f"up_{i}")
        log_light = fuse(conv(3, (1, 1))(x), 255 * photos, "output").astype(jnp.float32)
        clipped = jnp.clip((photos.max(axis=-1, keepdims=True) - 0.95) / 0.05, 0, 1)
        # The cap keeps an untrained network's exponential finite.
        painted = jnp.maximum(jnp.exp(jnp.minimum(log_light, 12)) - 1 / 255, 0)
        return (1 - clipped) * photos**2 + clipped * painted
