"""The ways in which a level joins x (encoder), y (x downsampled) and z (the child's result)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from gunet_jax.models.blocks import Layers
from gunet_jax.ops.box import Radius
from gunet_jax.ops.guided import guided_upsample
from gunet_jax.ops.resize import depth_to_space, double_nearest, resize_bilinear


class GuidedUpsample(nn.Module):
    """`guided_upsample` as a module without parameters."""

    radius: Radius | None = None
    eps: float = 1e-3

    def __call__(self, x: jax.Array, y: jax.Array, z: jax.Array) -> jax.Array:
        return guided_upsample(x, y, z, radius=self.radius, eps=self.eps)


class TransposedConv(nn.Module):
    """A 4x4 stride-2 transposed convolution, as four interleaved 2x2 convolutions.

    It spans the same functions as `nn.ConvTranspose`. Saved weights have this layout.
    """

    features: int
    layers: Layers

    @nn.compact
    def __call__(self, z: jax.Array) -> jax.Array:
        # If the convolution did the padding, XLA would find its kernel's gradient by a slow loop.
        z = jnp.pad(z, [(0, 0)] * (z.ndim - 3) + [(1, 1), (1, 1), (0, 0)])
        phases = nn.Conv(
            4 * self.features, (2, 2), padding="VALID", use_bias=False, dtype=self.layers.dtype
        )(z)
        doubled = depth_to_space(phases)[..., 1:-1, 1:-1, :]
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return doubled + jnp.broadcast_to(bias.astype(doubled.dtype), doubled.shape)


class Upsample(nn.Module):
    """Upsamples z without a guide; with `skip`, concatenates x and mixes the two."""

    method: str
    layers: Layers
    kernel: int
    skip: bool = True

    @nn.compact
    def __call__(self, x: jax.Array, y: jax.Array, z: jax.Array) -> jax.Array:
        height, width, features = x.shape[-3:]
        if self.method == "transposed":
            z = TransposedConv(features, self.layers, name="up")(z)[..., :height, :width, :]
        else:
            if self.method == "nearest":
                z = double_nearest(z)[..., :height, :width, :]
            else:
                z = resize_bilinear(z, (height, width))
            z = self.layers.convolve(z, features, "up", kernel=self.kernel)
        if not self.skip:
            return z
        return self.layers.convolve(jnp.concatenate([x, z], axis=-1), features, "mix")
