"""The network behind `itmo`. It studies a grid of cells, and predicts how to render the photo.

A perceptron on histograms finds the tone curve, and a Guided UNet on the cells draws maps of
gain. Both also look for white that is paper or print, and gives no light.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from gunet_jax.itmo import rendering
from gunet_jax.itmo.rendering import Curve, Maps, clipped, crushed, extremes, mixed, near_white
from gunet_jax.models.blocks import soft_limit
from gunet_jax.models.unet import UNet
from gunet_jax.ops.color import smoothstep
from gunet_jax.ops.resize import blur_planes, mean_planes, resize_planes

_HISTOGRAM_SIDE = 256
# In 8-bit codes. The ends, where clipping shows, are cut finer.
_HISTOGRAM_EDGES = np.array([2, 5, 9, 14, 20, 28, *range(38, 230, 14), 234, 243, 249, 253])
# A photo whose brightest value is lower than this is a dark one, not one with a low white point.
_LOWEST_WHITE = 0.8


class Analysis(NamedTuple):
    curve: Curve
    maps: Maps
    """With one value for each cell."""
    page: jax.Array
    """The logit that the image is a document, a screenshot or a subject on a white backdrop."""
    captions: jax.Array
    """For each cell, the logit that its bright pixels are print, such as subtitles."""


class Prediction(NamedTuple):
    light: jax.Array
    page: jax.Array
    captions: jax.Array
    """As in `Analysis`, but for each pixel."""


def _below(plane: jax.Array) -> jax.Array:
    """The share of a plane's values that are at most each 8-bit code."""
    codes = jnp.round(255 * plane).astype(jnp.int32).ravel()
    return jnp.cumsum(jnp.bincount(codes, length=256)) / codes.size


def histogram_features(shares: jax.Array, white: jax.Array | float) -> jax.Array:
    """Coarse, soft histograms from the (K, 256) shares of each code, relative to a white point."""
    codes = np.arange(256)[:, None] / white
    soft_edges = jnp.clip((_HISTOGRAM_EDGES[None] - codes) / 3 + 0.5, 0, 1)
    below = jnp.matmul(shares, soft_edges, precision="highest")
    logs = jnp.log(jnp.maximum(jnp.diff(below, prepend=0.0, append=1.0), 0) + 1e-3)
    return jnp.concatenate([3 * below.ravel() - 1.5, 0.6 * logs.ravel() + 2.4])


def _survey(planes: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """A photo's white point, its darkest value below that, and histograms that show its curve."""
    stride = max(planes.shape[1] // _HISTOGRAM_SIDE, 1)
    few = planes[:, ::stride, ::stride]
    below = jnp.stack([_below(plane) for plane in (mixed(few), *extremes(few))])
    white = jnp.maximum(jnp.sum(below[2] < 0.9999) / 255, _LOWEST_WHITE)
    darkest = jnp.sum(below[1] < 0.002) / 255 / white
    histograms = histogram_features(jnp.diff(below, prepend=0.0), white)
    return white, darkest, jnp.concatenate([histograms, jnp.stack([8 * (1 - white), 8 * darkest])])


def _cell_features(v: jax.Array, cells: int) -> tuple[jax.Array, jax.Array]:
    """(cells, cells, C) features of (3, H, W) values, and how much of each cell is near white.

    The means are taken after the ramps, so that a highlight smaller than a cell still shows.
    """
    (low, high), luma = extremes(v), mixed(v)
    ramps = [near_white(luma), near_white(high), smoothstep(high, 0.55, 0.9), *clipped(v)]
    ramps += [crushed(low), crushed(high), high - low]
    pixels = jnp.stack([*v, luma * luma, *ramps])
    means = mean_planes(pixels, cells)
    values, shares = means[:3], means[4:]
    deviation = jnp.sqrt(jnp.maximum(means[3] - mixed(values) ** 2, 0) + 1e-5)
    logs = jnp.log(jnp.stack([*values, shares[0], shares[4], deviation]) + 0.02)
    down, across = np.indices((cells, cells), np.float32) * (2 / cells) - 1
    features = [3 * values - 1.5, 0.7 * logs + 1, 2 * shares, jnp.stack([down, abs(across)])]
    return jnp.moveaxis(jnp.concatenate(features), 0, -1), shares[0]


def _even_out(maps: jax.Array, white: jax.Array) -> jax.Array:
    """Makes (K, h, w) maps even across wide white regions, and leaves lamps and glints alone.

    The likeliest light falls towards the rim of such a region, which would show as a dark halo
    round whatever stands before it.
    """
    wide = white * smoothstep(blur_planes(white, 0.04), 0.25, 0.6)
    weight = (wide + 1e-4 * white + 1e-8)[None]
    even = blur_planes(weight * maps, 0.6) / blur_planes(weight, 0.6)
    return maps + smoothstep(blur_planes(wide, 0.06), 0.0, 0.03)[None] * (even - maps)


def positive_gain(x: jax.Array) -> jax.Array:
    """Like softplus, but a CPU vectorises it. It is bounded, or odd images would overflow."""
    return soft_limit(x - 1 + jnp.sqrt((x - 1) ** 2 + 0.2), 8)


def _to_maps(raw: jax.Array, white: jax.Array) -> Maps:
    local, clipping = soft_limit(raw[:3], 4), positive_gain(raw[3:7])
    # White starts from the gain of the brightest unclipped pixels, so that tones stay in order.
    whites = jnp.stack([local.sum(axis=0) + positive_gain(raw[7]), positive_gain(raw[8])])
    return Maps(*local, *clipping, *_even_out(whites, white))


class GainNet(nn.Module):
    """Maps (N, H, W, 3) square photos of an even side to a `Prediction`.

    Attributes:
        unet: arguments of the Guided UNet that draws the maps.
    """

    unet: Any
    dtype: Any = jnp.float32

    @nn.compact
    def analyse(self, planes: jax.Array, cells: int, train: bool = False) -> Analysis:
        """Studies a batch of (3, H, W) planes, which it averages to cells x cells."""
        white, darkest, histograms = jax.vmap(_survey)(planes)
        v = jnp.minimum(planes / white[:, None, None, None], 1)
        features, white_share = jax.vmap(lambda v: _cell_features(v, cells))(v)

        top, small = self.unet["features"][0], nn.initializers.normal(0.01)
        width = 8 * top  # Of the layers that see the whole photo at once.
        overall = nn.gelu(nn.Dense(width, name="histograms")(histograms))
        overall += nn.gelu(nn.Dense(width, name="histograms_mix")(overall))
        x = nn.Dense(top, dtype=self.dtype, name="cells")(features)
        x += nn.Dense(top, dtype=self.dtype, name="overall_to_cells")(overall)[:, None, None]
        x += nn.Conv(top, (3, 3), kernel_init=small, dtype=self.dtype, name="neighbours")(
            nn.relu(x)
        )
        x = UNet(**self.unet, out_features=top, dtype=self.dtype, name="body")(x, train)
        x = x.astype(jnp.float32)

        few = jnp.concatenate([x, features], axis=-1)[:, ::2, ::2]
        wide = nn.relu(nn.Dense(3 * top, name="statistics")(few))
        pooled = jnp.concatenate([nn.relu(x).mean(axis=(1, 2)), wide.mean(axis=(1, 2))], axis=-1)
        overall += nn.Dense(width, name="cells_to_overall")(pooled)
        for i in range(2):
            overall += nn.gelu(nn.Dense(width, name=f"overall_{i}")(overall))
        # The maps must suit the curve, which is known only now.
        count = len(Maps._fields) + 1
        raw = nn.Dense(count, kernel_init=small, name="maps")(x)
        raw += nn.Dense(count, kernel_init=small, name="overall_to_maps")(overall)[:, None, None]
        raw = jnp.moveaxis(raw, -1, 1)
        outputs = nn.Dense(rendering.CURVE_TERMS + 5, kernel_init=small, name="curve")(overall)
        page, black, matte, curved, local = outputs[:, :5].T
        # The gates let the network settle on plain gamma exactly, instead of merely near it.
        terms = nn.sigmoid(curved)[:, None] * soft_limit(outputs[:, 5:], 2)
        raw = raw.at[:, :3].multiply(nn.sigmoid(local)[:, None, None, None])
        matte = darkest * nn.sigmoid(2 * matte - 3)
        curve = Curve(white, matte, terms, nn.sigmoid(2 * black - 6))
        maps = jax.vmap(_to_maps)(raw[:, :-1], white_share)
        return Analysis(curve, maps, 2 * page - 2, 2 * raw[:, -1] - 3)

    def __call__(self, photos: jax.Array, train: bool = False) -> Prediction:
        planes = jnp.moveaxis(photos, -1, 1)
        curve, maps, page, captions = self.analyse(planes, planes.shape[-1] // 2, train)
        maps, captions = jax.tree.map(
            lambda x: resize_planes(x, photos.shape[1:3]), (maps, captions)
        )
        light = jax.vmap(rendering.render)(planes, curve, maps)
        return Prediction(jnp.moveaxis(light, 1, -1), page, captions)
