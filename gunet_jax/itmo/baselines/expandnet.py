"""ExpandNet (Marnerides et al. 2018), which never upsamples."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from gunet_jax.ops.resize import resize_bilinear


class ExpandNet(nn.Module):
    """Maps (N, H, W, 3) photos in [0, 1] to light in [0, 1]. Layers have their released names."""

    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, photos: jax.Array, train: bool = False) -> jax.Array:
        conv = functools.partial(nn.Conv, dtype=self.dtype)
        local = dilated = photos
        for i, features in enumerate((64, 128)):
            local = nn.selu(conv(features, (3, 3), name=f"local_{i}")(local))
        for i in range(4):
            dilated = conv(64, (3, 3), kernel_dilation=2, name=f"dilated_{i}")(
                nn.selu(dilated) if i else dilated
            )
        overall = resize_bilinear(photos, (256, 256))
        for i in range(6):
            overall = nn.selu(conv(64, (3, 3), 2, padding=1, name=f"global_{i}")(overall))
        overall = conv(64, (4, 4), padding="VALID", name="global_6")(overall)
        x = jnp.concatenate([local, dilated, jnp.broadcast_to(overall, dilated.shape)], axis=-1)
        x = nn.selu(conv(64, (1, 1), name="fusion_0")(x))
        return nn.sigmoid(conv(3, (1, 1), name="fusion_1")(x).astype(jnp.float32))
