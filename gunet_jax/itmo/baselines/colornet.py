"""The colourisation network of Iizuka et al. 2016, with three channels in and out."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from gunet_jax.ops.resize import double_nearest, resize_bilinear


class _Convolutions(nn.Module):
    """3x3 convolutions with ReLU, given as (features, stride)."""

    layers: tuple[tuple[int, int], ...]
    dtype: Any

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for features, stride in self.layers:
            # Without normalisation, a stack this deep learns only from He's initialisation.
            init = nn.initializers.he_normal()
            x = nn.relu(nn.Conv(features, (3, 3), stride, 1, kernel_init=init, dtype=self.dtype)(x))
        return x


class ColorNet(nn.Module):
    """Maps (N, H, W, 3) photos in [0, 1] to light in [0, 1]; it has no classification branch."""

    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, photos: jax.Array, train: bool = False) -> jax.Array:
        def convolutions(*layers: tuple[int, int]) -> nn.Module:
            return _Convolutions(layers, self.dtype)

        low_level = convolutions((64, 2), (128, 1), (128, 2), (256, 1), (256, 2), (512, 1))
        middle = convolutions((512, 1), (256, 1))(low_level(photos))
        overall = low_level(resize_bilinear(photos, (224, 224)))
        overall = convolutions((512, 2), (512, 1), (512, 2), (512, 1))(overall)
        overall = overall.reshape(len(photos), 1, 1, -1)
        for features in (1024, 512, 256):
            overall = nn.relu(nn.Dense(features, dtype=self.dtype)(overall))
        x = jnp.concatenate([middle, jnp.broadcast_to(overall, middle.shape)], axis=-1)
        x = convolutions((128, 1))(nn.relu(nn.Dense(256, dtype=self.dtype)(x)))
        x = convolutions((64, 1), (64, 1))(double_nearest(x))
        x = convolutions((32, 1))(double_nearest(x))
        light = nn.sigmoid(nn.Conv(3, (3, 3), dtype=self.dtype)(x).astype(jnp.float32))
        return double_nearest(light)[:, : photos.shape[1], : photos.shape[2]]
