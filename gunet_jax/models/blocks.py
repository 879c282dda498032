"""The pre-activation residual block that every part of the UNet is made of."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from gunet_jax.ops.cpu import stored

NORM_EPSILON = 1e-5
ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {"relu": nn.relu, "selu": nn.selu}


def unrolled_product(x: jax.Array, kernel: jax.Array, *args: Any, **kwargs: Any) -> jax.Array:
    rows = kernel.reshape(len(kernel), *(1,) * (x.ndim - 1), -1)
    return functools.reduce(jnp.add, (x[..., i, None] * row for i, row in enumerate(rows)))


def soft_limit(x: jax.Array, limit: float) -> jax.Array:
    """Close to x near 0, and never past `limit` in size."""
    return x * jax.lax.rsqrt(1 + (x / limit) ** 2)


@dataclasses.dataclass(frozen=True)
class Layers:
    """The choices that all of a network's layers share."""

    batch_norm: bool = True
    activation: str = "relu"
    padding: str = "reflect"
    dtype: Any = jnp.float32

    def convolve(
        self,
        x: jax.Array,
        features: int,
        name: str,
        *,
        kernel: int = 1,
        stride: int = 1,
        unroll: bool = False,
    ) -> jax.Array:
        """Output pixel i is centred on input pixel stride * i, whatever the size's parity.

        `unroll` writes a 1x1 convolution as sums, which XLA fuses with the layers around it.
        """
        if kernel == 1:
            x = x[..., ::stride, ::stride, :]
            product = unrolled_product if unroll else None
            return nn.Dense(features, dtype=self.dtype, dot_general=product, name=name)(x)
        margins = [((kernel - 1) // 2, kernel // 2)] * 2
        if self.padding == "reflect":
            x = jnp.pad(stored(x), [(0, 0)] * (x.ndim - 3) + margins + [(0, 0)], "reflect")
            margins = [(0, 0)] * 2
        return nn.Conv(features, (kernel, kernel), stride, margins, dtype=self.dtype, name=name)(x)

    def normalize(self, x: jax.Array, name: str, *, train: bool) -> jax.Array:
        if not self.batch_norm:
            return x
        return nn.BatchNorm(
            not train, momentum=0.9, epsilon=NORM_EPSILON, dtype=self.dtype, name=name
        )(x)


class ResidualBlock(nn.Module):
    """Twice (normalise, activate, convolve), plus a shortcut that is projected if it must be."""

    features: int
    layers: Layers
    kernel: int = 1
    stride: int = 1

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        x = stored(x)  # And so is its gradient.
        layers, main = self.layers, x
        for i, stride in enumerate((self.stride, 1)):
            main = ACTIVATIONS[layers.activation](layers.normalize(main, f"norm_{i}", train=train))
            # A matrix product wastes most of its time on the three channels of an image.
            unroll = main.shape[-1] <= 3 and not train
            main = layers.convolve(
                main, self.features, f"conv_{i}", kernel=self.kernel, stride=stride, unroll=unroll
            )
        if self.stride > 1 or x.shape[-1] != self.features:
            x = layers.normalize(x, "shortcut_norm", train=train)
            x = layers.convolve(x, self.features, "shortcut", stride=self.stride)
        return main + x


class Repeater(nn.Module):
    """`count` residual blocks that keep the shape; with `context`, each also sees the mean."""

    count: int
    layers: Layers
    kernel: int
    context: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        features = x.shape[-1]
        for i in range(self.count):
            if self.context:
                mean = nn.relu(x).mean(axis=(-3, -2), keepdims=True)
                x += self.layers.convolve(mean, features, f"context_{i}")
            x = ResidualBlock(features, self.layers, self.kernel, name=f"block_{i}")(x, train=train)
        return x
