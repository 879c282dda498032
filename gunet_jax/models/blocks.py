"""Residual blocks: the UNet's pre-activation block, and super-resolution's wide one.

Each block's branch is a function of its layers, so that `inference.cpu` can run the same branch
with faster ones.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

NORM_EPSILON = 1e-5
ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {"relu": nn.relu, "selu": nn.selu}


def soft_limit(x: jax.Array, limit: float) -> jax.Array:
    """Returns a value that is close to x near 0, and never past `limit` in size."""
    return x * jax.lax.rsqrt(1 + (x / limit) ** 2)


@dataclasses.dataclass(frozen=True)
class Layers:
    """The choices that all of a network's layers share."""

    batch_norm: bool = True
    activation: str = "relu"
    padding: str = "reflect"
    dtype: Any = jnp.float32

    def convolve(
        self, x: jax.Array, features: int, name: str, kernel: int = 1, stride: int = 1
    ) -> jax.Array:
        """Output pixel i is centred on input pixel stride * i, whatever the size's parity."""
        if kernel == 1:
            return nn.Dense(features, dtype=self.dtype, name=name)(x[..., ::stride, ::stride, :])
        margins = [((kernel - 1) // 2, kernel // 2)] * 2
        padding = "REFLECT" if self.padding == "reflect" else margins
        return nn.Conv(features, (kernel, kernel), stride, padding, dtype=self.dtype, name=name)(x)

    def normalize(self, x: jax.Array, name: str, *, train: bool) -> jax.Array:
        if not self.batch_norm:
            return x
        return nn.BatchNorm(
            not train, momentum=0.9, epsilon=NORM_EPSILON, dtype=self.dtype, name=name
        )(x)


def preactivation_branch(
    x: jax.Array, normalize: Callable, activate: Callable, convolve: Callable
) -> jax.Array:
    """What a `ResidualBlock` adds to its shortcut (He et al. 2016)."""
    for stage in range(2):
        x = convolve(activate(normalize(x, stage)), stage)
    return x


def wide_branch(x: jax.Array, widen: Callable, narrow: Callable) -> jax.Array:
    """What each of the `WideBlocks` adds to its input (Yu et al. 2018)."""
    return 0.5 * narrow(nn.silu(widen(x)))


class ResidualBlock(nn.Module):
    """The pre-activation block. Its shortcut is projected if the block changes the shape."""

    features: int
    layers: Layers
    kernel: int = 1
    stride: int = 1

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        layers, strides = self.layers, (self.stride, 1)
        main = preactivation_branch(
            x,
            lambda x, i: layers.normalize(x, f"norm_{i}", train=train),
            ACTIVATIONS[layers.activation],
            lambda x, i: layers.convolve(x, self.features, f"conv_{i}", self.kernel, strides[i]),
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


class WideBlocks(nn.Module):
    """Residual blocks that widen for their activation. They have no biases, so 0 maps to 0."""

    count: int
    hidden: int
    dtype: Any

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        conv = functools.partial(nn.Conv, kernel_size=(3, 3), use_bias=False, dtype=self.dtype)
        for i in range(self.count):
            widen, narrow = conv(self.hidden, name=f"in_{i}"), conv(x.shape[-1], name=f"out_{i}")
            x += wide_branch(x, widen, narrow)
        return x
