"""The `recipe` network, which was `itmo` in version 0.2, and which users' weights may hold.

It studies a small copy of the photo and writes a recipe: one tone curve for the whole photo, and
smooth maps of how far clipped values rise.
"""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from gunet_jax.itmo import rendering
from gunet_jax.itmo.gain_net import histogram_features, positive_gain
from gunet_jax.models.blocks import soft_limit
from gunet_jax.models.unet import UNet
from gunet_jax.ops.box import window_mean
from gunet_jax.ops.color import luma, smoothstep
from gunet_jax.ops.resize import cell_means, resize_planes

_HISTOGRAM_SIDE = 192
_CURVE_TERMS, _MAPS = 7, 8
_SMOOTHING_RADIUS = 6


class Recipe(NamedTuple):
    curve: jax.Array
    """(7,) coefficients; zeros are gamma 2.2."""
    maps: jax.Array
    """(8, h, w) log gains."""


def _ramps(v: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """How surely a value is clipped white, nearly so (as JPEG leaves it), and clipped black."""
    return rendering.clipped(v), rendering.near_white(v), rendering.crushed(v)


def _cell_features(photo: jax.Array, cell: int) -> jax.Array:
    """Averages taken after the ramps, so that a highlight smaller than a cell still shows."""
    means = cell_means(jnp.concatenate([photo, *_ramps(photo)], axis=-1), cell)
    values, ramps = means[..., :3], means[..., 3:]
    logs = jnp.log(jnp.concatenate([values, luma(ramps[..., :3])], axis=-1) + 0.02)
    return jnp.concatenate([3 * values - 1.5, 0.7 * logs + 1, 2 * ramps], axis=-1)


def _histograms(photo: jax.Array) -> jax.Array:
    """Soft histograms of luma and of each pixel's extremes, from which the curve shows."""
    stride = max(photo.shape[0] // _HISTOGRAM_SIDE, 1)
    few = photo[::stride, ::stride]
    planes = jnp.stack([luma(few)[..., 0], few.max(axis=-1), few.min(axis=-1)]).reshape(3, -1)
    codes = jnp.round(255 * planes).astype(jnp.int32)
    counts = jax.vmap(functools.partial(jnp.bincount, length=256))(codes) / codes.shape[1]
    return histogram_features(counts, 1.0)


def smooth_wide_regions(maps: jax.Array, photo: jax.Array, cell: int) -> jax.Array:
    """Smooths the maps within wide clipped regions, and leaves lamps and glints alone.

    Training crops hold few such regions, and across one the network's guesses show as blotches.
    """

    def blur(x: jax.Array) -> jax.Array:
        return window_mean(window_mean(x, (_SMOOTHING_RADIUS,) * 2), (_SMOOTHING_RADIUS,) * 2)

    bright = cell_means(_ramps(photo.max(axis=-1, keepdims=True))[1], cell) + 1e-3
    cover = blur(bright)[None, ..., 0]
    smooth = blur(bright[None] * maps[..., None])[..., 0] / cover
    return maps + smoothstep(cover, 0.35, 0.8) * (smooth - maps)


def render(v: jax.Array, curve: jax.Array, maps: jax.Array) -> jax.Array:
    """Applies a recipe, whose maps are (8, H, W) here, to a photo's (3, H, W) planes."""
    clipped, nearly, black = _ramps(v)
    # The tiny offset keeps the logarithm finite; code 0 is left to the black level.
    log_v, squared = jnp.log(v + 1e-4), v * v
    shape = (
        (2.2 + curve[0]) * log_v
        + curve[1] * (0.1 / (v + 0.1))
        + curve[2] * v
        + curve[3] * squared
        + curve[4] * squared * squared
        + curve[5] * squared * squared * squared * squared
    )
    whiteness = (
        squared[:1] * squared[:1] + squared[1:2] * squared[1:2] + squared[2:] * squared[2:]
    ) / 3
    rise = clipped * maps[:3] + nearly * (maps[3:6] + whiteness * whiteness * maps[6:7])
    black_level = jnp.exp(curve[6]) / (1 + black * maps[7:])
    return jnp.exp(shape + rise) + black_level


class RecipeNet(nn.Module):
    """Maps (N, H, W, 3) photos to light, up to a factor.

    Attributes:
        unet: arguments of the Guided UNet that draws the maps.
        width: of the layers that see the whole photo at once.
    """

    unet: Any
    width: int = 128
    dtype: Any = jnp.float32

    @nn.compact
    def analyse(self, photos: jax.Array, cell: int, train: bool = False) -> Recipe:
        """Writes a recipe for each photo, with one value of each map per cell x cell pixels."""
        top = self.unet["features"][0]
        overall = nn.gelu(nn.Dense(self.width)(jax.vmap(_histograms)(photos)))
        overall += nn.gelu(nn.Dense(self.width)(overall))
        x = nn.Conv(top, (3, 3), dtype=self.dtype)(_cell_features(photos, cell))
        x += nn.Dense(top, dtype=self.dtype)(overall)[:, None, None]
        x = UNet(**self.unet, out_features=top, dtype=self.dtype)(x, train).astype(jnp.float32)
        small = nn.initializers.normal(0.01)
        maps = jnp.moveaxis(nn.Dense(_MAPS, kernel_init=small)(x), -1, 1)

        overall += nn.Dense(self.width)(nn.relu(x).mean(axis=(1, 2)))
        overall += nn.gelu(nn.Dense(self.width)(overall))
        terms = nn.Dense(_CURVE_TERMS + 1, kernel_init=small)(overall)
        # The gate lets the network settle on gamma 2.2 exactly, instead of merely near it.
        shape = nn.sigmoid(terms[:, :1]) * soft_limit(terms[:, 1:-1], 2)
        curve = jnp.concatenate([shape, -nn.softplus(6 - 2 * terms[:, -1:])], axis=-1)
        return Recipe(curve, positive_gain(maps))

    def __call__(self, photos: jax.Array, train: bool = False) -> jax.Array:
        curve, maps = self.analyse(photos, 2, train)
        planes, maps = jnp.moveaxis(photos, -1, 1), resize_planes(maps, photos.shape[1:3])
        return jnp.moveaxis(jax.vmap(render)(planes, curve, maps), 1, -1)
