"""HDR-VDP 2.2's model of the eye: from light to bands of a steerable pyramid, in JND units.

The constants are those of release 2.2.1's default options. `sp3_filters.npz` holds the taps of
Simoncelli and Freeman's four-orientation pyramid.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import fft

from gunet_jax.metrics.pu import integrate_sensitivity, joint_sensitivity, look_up

# The L cones', M cones' and rods' response to each channel: of a CCFL display, and of D65 grey.
_RECEPTORS = {
    3: [
        [0.1989961203379287, 0.04100586040758893, 0.01437736862111919],
        [0.4047626070381254, 0.2549233064413456, 0.4809208410841319],
        [0.05439061925532116, 0.05001224895930068, 0.4542758956693599],
    ],
    1: [[0.6018471522446990, 0.3167082955791695, 0.9046706545995032]],
}
# An adapting luminance, then the four parameters of the contrast sensitivity at it.
_SENSITIVITY = np.array(
    [
        [0.002, 0.991265, 3.74038, 0.50722, 4.46044],
        [0.02, 0.800889, 3.54104, 0.682505, 4.94958],
        [0.2, 0.476505, 4.37453, 0.750315, 5.28678],
        [2, 0.405782, 4.40602, 0.935314, 5.61425],
        [20, 0.334278, 3.79542, 1.07327, 6.4635],
        [150, 0.394533, 2.7755, 1.16577, 7.45665],
    ]
)
_DARKEST = 1e-5


class Response(NamedTuple):
    adaptation: np.ndarray
    """The (H, W) adapting luminance in cd/m^2."""
    levels: list[list[np.ndarray]]
    """The high-pass band, then four orientations at each scale."""
    base: np.ndarray


def log_luminance(light: np.ndarray) -> np.ndarray:
    return np.log10(np.clip(light, _DARKEST, 1e5))


def neural_sensitivity(
    frequency: np.ndarray | float, log_adaptation: np.ndarray | float
) -> np.ndarray:
    """Returns the sensitivity at a frequency in cycles per degree, and a log10 luminance."""
    known = np.log10(_SENSITIVITY[:, 0])
    p1, p2, p3, p4 = (np.interp(log_adaptation, known, column) for column in _SENSITIVITY.T[1:])
    rise = (1 - np.exp(-((frequency / 7) ** 2))) ** p3
    return np.asarray(p4 * np.sqrt(rise / (1 + (p1 * frequency) ** p2)))


def _optical_transfer(frequency: np.ndarray) -> np.ndarray:
    u, v = 0.061466549455263, 0.99727370023777070
    terms = {0.028: 0.426 * v, 0.37: 0.574 * v, 37: (1 - v) * u, 360: (1 - v) * (1 - u)}
    return sum((weight * np.exp(-rate * frequency) for rate, weight in terms.items()), np.zeros(()))


def padded_filter(
    shape: tuple[int, ...], gain: Callable[[np.ndarray], np.ndarray], samples_per_degree: float
) -> Callable[[np.ndarray, float], np.ndarray]:
    """Returns filter(plane, surround), which pads to twice the size and applies a radial gain."""
    size = (2 * shape[0], 2 * shape[1])
    half = gain(
        samples_per_degree * np.hypot(fft.rfftfreq(size[0])[:, None], fft.rfftfreq(size[1]))
    )
    gains = np.concatenate([half, half[-2:0:-1]])

    def apply(plane: np.ndarray, surround: float) -> np.ndarray:
        # The transform takes one axis at a time, which skips the rows that are only padding.
        rows = fft.rfft(plane.astype(np.float64) - surround, size[1], workers=-1)
        spectrum = fft.fft(rows, size[0], axis=0, workers=-1)
        spectrum *= gains
        rows = fft.ifft(spectrum, axis=0, workers=-1, overwrite_x=True)[: shape[0]]
        return fft.irfft(rows, workers=-1)[:, : shape[1]] + surround * gains[0, 0]

    return apply


@functools.lru_cache(maxsize=1)
def _optics(shape: tuple[int, ...], ppd: float) -> Callable[[np.ndarray, float], np.ndarray]:
    return padded_filter(shape, _optical_transfer, ppd)


@functools.cache
def _jnd_tables() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A grid of log10 luminance, and the cones' and the rods' response on it."""
    grid = np.linspace(-5, 5, 2048)
    light, distance = 10**grid, np.abs(grid - np.log10(1.1732))
    falloff = np.where(light > 1.1732, distance**2.9899 / 0.5547, distance**1.2167 / 1.1478)
    rods = 10**1.1414 * np.exp(-falloff)
    cones = 0.5 * np.interp(2 * light, light, np.maximum(joint_sensitivity(light) - rods, 1e-3))
    scale = 0.006894596 * 10**2.4
    return (
        grid,
        scale * integrate_sensitivity(grid, cones),
        scale * integrate_sensitivity(grid, rods),
    )


@functools.cache
def _taps() -> dict[str, np.ndarray]:
    return dict(np.load(Path(__file__).with_name("sp3_filters.npz")))


def _correlate(x: np.ndarray, kernels: list[np.ndarray]) -> list[np.ndarray]:
    """Correlates `x`, with mirrored borders, with each kernel. They share one transform of it."""
    margin = max(len(kernel) for kernel in kernels) // 2
    size = [fft.next_fast_len(side + 2 * margin, real=True) for side in x.shape]
    spectrum = fft.rfft2(np.pad(x, margin, "reflect"), size, workers=-1)
    results = []
    for kernel in kernels:
        gains = fft.fft(fft.rfft(kernel[::-1, ::-1], size[1]), size[0], axis=0, workers=-1)
        start = margin + len(kernel) // 2
        whole = fft.irfft2(spectrum * gains, size, workers=-1)
        results.append(whole[start : start + x.shape[0], start : start + x.shape[1]])
    return results


def respond(light: np.ndarray, ppd: float) -> Response:
    """`light` is (H, W, 3) or (H, W, 1)."""
    blur = _optics(light.shape[:2], ppd)
    planes = np.stack([blur(plane, _DARKEST) for plane in np.moveaxis(light, -1, 0)])
    long, medium, rod = np.tensordot(
        _RECEPTORS[len(planes)], np.clip(planes, _DARKEST, 1e10), (0, 0)
    )
    grid, cones, rods = _jnd_tables()
    signal = look_up(log_luminance(rod), grid, rods)
    for cone in (long, medium):
        signal += look_up(log_luminance(cone), grid, cones)

    taps = _taps()
    high, low = _correlate(signal - signal.mean(), [taps["hi0"], taps["lo0"]])
    levels, side = [[high.astype(np.float32)]], min(low.shape)
    while side >= len(taps["lo"]):
        low, *bands = _correlate(low, [taps["lo"], *taps["bands"]])
        levels.append([band.astype(np.float32) for band in bands])
        low, side = low[::2, ::2], side // 2
    return Response((long + medium).astype(np.float32), levels, low)
