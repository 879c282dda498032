"""The expansion operators that need no training, after the formulas of Banterle's HDR Toolbox.

Each maps an (H, W) luminance in [0, 1], linearised with gamma 2.2, to a new luminance.
"""

import functools
from collections.abc import Callable

import jax
import numpy as np
import scipy  # Which imports ndimage on first use: every command starts here.

from gunet_jax.ops.bilateral import bilateral_filter
from gunet_jax.ops.color import luminance, power, srgb_to_linear, to_unit_range

_GAMMA = 2.2
_bilateral = jax.jit(bilateral_filter, static_argnames=("sigma_space", "sigma_range"))


def _smooth(
    x: np.ndarray, space: float, tone: float, edges: np.ndarray | None = None
) -> np.ndarray:
    edges = x if edges is None else edges
    smooth = _bilateral(x[..., None], edges[..., None], sigma_space=space, sigma_range=tone)
    return np.asarray(smooth)[..., 0]


def _ratio(numerator: np.ndarray, denominator: np.ndarray | float) -> np.ndarray:
    return numerator / np.maximum(denominator, 1e-12)


def _stretch(x: np.ndarray) -> np.ndarray:
    """A flat image has no range to stretch, and stays as it is."""
    return (x - x.min()) / np.ptp(x) if np.ptp(x) > 1e-6 else x


def _log_mean(x: np.ndarray) -> float:
    return float(np.exp(np.log(x + 1e-6).mean()))


def _on_display(grey: np.ndarray, boost: np.ndarray) -> np.ndarray:
    """A display from 0.3 to 1200 cd/m^2, up to four times brighter where `boost` is 1."""
    return (0.3 + grey * (1200 - 0.3)) * (1 + 3 * boost)


def landis(grey: np.ndarray, peak: float = 10.0) -> np.ndarray:
    """Landis 2002. `peak` is relative to SDR white, since the shadows are not scaled."""
    weight = _ratio(np.maximum(grey - 0.5, 0), grey.max() - 0.5) ** 2
    return grey * (1 - weight) + peak * grey * weight


def akyuz(grey: np.ndarray) -> np.ndarray:
    """Akyuz et al. 2007, with their exponent of 1."""
    return _stretch(grey)


def masia(grey: np.ndarray) -> np.ndarray:
    """Masia et al. 2009. Their exponent is held at 1 or more: below 0 it inverts the picture."""
    darkest, brightest = np.log(np.percentile(grey[grey > 0], (1, 99))) if grey.any() else (0, 0)
    key = (np.log(_log_mean(grey)) - darkest) / max(brightest - darkest, 1e-6)
    base = _smooth(grey, 32, 0.01)
    return _ratio(grey, base) * base ** max(10.44 * min(float(key), 1) - 6.282, 1)


def kovaleski(grey: np.ndarray, brightest_channel: np.ndarray) -> np.ndarray:
    """Kovaleski and Oliveira 2014."""
    clipped = (brightest_channel > (254.01 / 255) ** _GAMMA).astype(np.float32)
    return _on_display(grey, _smooth(clipped, 150, (25 / 255) ** _GAMMA, edges=grey)) / 4


def huo(grey: np.ndarray) -> np.ndarray:
    """Huo et al. 2014, the inverse of a retina's response."""
    surround, n = _smooth(_smooth(grey, 16, 0.3), 10, 0.1), 0.86
    return _ratio(grey, grey.max()) * (surround**n + _log_mean(grey) ** n) ** (1 / n)


def rempel(grey: np.ndarray) -> np.ndarray:
    """Rempel et al. 2007: a blur of the clipped regions, stopped at edges by a flood fill."""
    clipped, square = grey > (250 / 255) ** _GAMMA, np.ones((3, 3), bool)
    glow = scipy.ndimage.gaussian_filter(clipped.astype(np.float32), 30, mode="nearest", radius=75)
    sobel = np.outer((-1, -2, 0, 2, 1), (1, 4, 6, 4, 1)) / 96
    slope = np.hypot(*(scipy.ndimage.correlate(grey, k, mode="nearest") for k in (sobel, sobel.T)))
    filled = scipy.ndimage.binary_propagation(clipped, square, (slope < 0.05) & (glow > 0.001))
    opened = scipy.ndimage.grey_opening(filled.astype(np.float32), footprint=square)
    return _on_display(grey, glow * scipy.ndimage.gaussian_filter(opened, 1))


def median_cut(light: np.ndarray, depth: int, top: int = 0, left: int = 0) -> list[tuple]:
    """Debevec's lights of equal power, as (row, column, power)."""
    total = light.sum()
    if total <= 0:
        return []
    if depth == 0 or min(light.shape) <= 3:
        row, column = (light.sum(axis=1 - a) @ np.arange(light.shape[a]) / total for a in (0, 1))
        return [(top + round(row), left + round(column), total)]
    axis = int(light.shape[1] > light.shape[0])
    cut = int(np.abs(light.sum(axis=1 - axis).cumsum()[:-1] - total / 2).argmin()) + 1
    first, second = np.split(light, [cut], axis)
    return median_cut(first, depth - 1, top, left) + median_cut(
        second, depth - 1, top + cut * (1 - axis), left + cut * axis
    )


def _light_density(light: np.ndarray) -> np.ndarray:
    """High where median-cut lights cluster; isolated lights are dropped."""
    depth = round(np.log2(min(light.shape)) + 2)
    radius = max(round(max(light.shape) / (2 * 2 ** (depth / 2))), 1)
    if not (lights := median_cut(light, depth)):
        return np.zeros_like(light)
    rows, columns, powers = map(np.array, zip(*lights, strict=True))

    def splat(values: np.ndarray | float) -> np.ndarray:
        image = np.zeros_like(light)
        np.add.at(image, (rows, columns), values)
        return image

    def within(reach: int, image: np.ndarray) -> np.ndarray:
        side = 2 * reach + 1
        return np.round(scipy.ndimage.uniform_filter(image, side, mode="constant") * side**2)

    counts = np.sort(within(radius, splat(1))[rows, columns])
    threshold = counts[np.abs(counts.cumsum() - 0.95 * len(counts)).argmin()]
    kept = within(3 * radius, splat(1))[rows, columns] >= threshold
    blur = functools.partial(scipy.ndimage.gaussian_filter, sigma=8 * radius / 5, radius=4 * radius)
    return blur(blur(splat(kept * powers)) / np.maximum(within(4 * radius, splat(kept)), 1))


def banterle(grey: np.ndarray, white: float = 3000.0) -> np.ndarray:
    """Banterle et al. 2006: Reinhard's curve inverted where lights cluster. `white` is also P."""
    grey = _smooth(grey, 4, 0.01)
    x = _stretch(grey).astype(np.float64)
    inverted = white**2 / 2 * (x - 1 + np.sqrt((1 - x) ** 2 + 4 * x / white**2))
    weight = _smooth(_light_density(inverted).astype(np.float32), 16, 0.1, edges=grey)
    weight = _ratio(np.maximum(weight, 0), weight.max())
    return grey * (1 - weight) + inverted * weight


@jax.jit
def inverse_gamma(photo: jax.Array) -> jax.Array:
    return power(to_unit_range(photo), _GAMMA)


@jax.jit
def inverse_srgb(photo: jax.Array) -> jax.Array:
    return srgb_to_linear(to_unit_range(photo))


def _in_colour(operator: Callable[..., np.ndarray], photo: np.ndarray) -> np.ndarray:
    linear = np.asarray(inverse_gamma(photo))
    grey = luminance(linear)[..., 0]
    expanded = operator(grey, linear.max(axis=-1)) if operator is kovaleski else operator(grey)
    return linear * _ratio(expanded, grey)[..., None]


OPERATORS: dict[str, Callable] = {
    "srgb": inverse_srgb,
    "gamma": inverse_gamma,
    "lan": functools.partial(_in_colour, landis),
    "aky": functools.partial(_in_colour, akyuz),
    "mas": functools.partial(_in_colour, masia),
    "bnt": functools.partial(_in_colour, banterle),
    "kov": functools.partial(_in_colour, kovaleski),
    "huo": functools.partial(_in_colour, huo),
    "rem": functools.partial(_in_colour, rempel),
}
"""From a photo to relative light."""
