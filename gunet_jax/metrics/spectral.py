"""Numbers for what the paper judges by eye. Images are (H, W, C), at least 64 pixels a side."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from gunet_jax.errors import InputError
from gunet_jax.ops.fourier import spectrum

SMALLEST_SIDE = 64
_PERIOD, _RINGS = 8, 24


def _power(image: ArrayLike) -> np.ndarray:
    """Sums the channels' power spectra, under a window that hides the jump between borders."""
    image = np.asarray(image, np.float32)
    if min(image.shape[:2]) < SMALLEST_SIDE:
        raise InputError(
            f"spectral scores need {SMALLEST_SIDE} pixels a side, got {image.shape[:2]}"
        )
    # A whole number of periods puts each peak on one bin.
    height, width = (side - side % _PERIOD for side in image.shape[:2])
    image = image[:height, :width] - image[:height, :width].mean(axis=(0, 1))
    window = np.outer(np.hanning(height), np.hanning(width))[..., None]
    power = np.square(np.asarray(spectrum(image * window), np.float64)).sum(axis=-1)
    return power + 1e-14 * power.max() + 1e-60


def checkerboard_score(image: ArrayLike) -> float:
    """The power at periods of 2, 4 and 8 pixels over that around them, in dB; -2 to 0 if clean."""
    power = _power(image)
    peaks = (
        slice(None, None, power.shape[0] // _PERIOD),
        slice(None, None, power.shape[1] // _PERIOD),
    )
    # Straight edges make ridges along the axes, so a peak must stand out in both directions.
    along = [
        np.mean([np.roll(power, shift, axis)[peaks] for shift in (-4, -3, -2, 2, 3, 4)], axis=0)
        for axis in (0, 1)
    ]
    return float(10 * np.log10((power[peaks] / np.maximum(*along)).ravel()[1:].mean()))


def radial_profile(image: ArrayLike) -> np.ndarray:
    """Mean power in dB, in rings from the lowest frequency to the corner's."""
    power = _power(image)
    radius = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, power.shape), indexing="ij"))
    ring = np.minimum(radius / radius.max() * _RINGS, _RINGS - 1).astype(int).ravel()
    return 10 * np.log10(np.bincount(ring, power.ravel()) / np.bincount(ring))


def radial_distance(output: ArrayLike, source: ArrayLike) -> float:
    """The RMS difference of the radial profiles in dB, once a common gain is removed."""
    return float(np.std(radial_profile(output) - radial_profile(source)))


def spectral_scores(
    functions: Iterable[Callable[[np.ndarray], ArrayLike]], images: Iterable[np.ndarray]
) -> dict[str, tuple[float, float]]:
    """Returns both scores' (mean, standard deviation) over image-to-image functions and images."""
    images = list(images)
    pairs = ((function(image), image) for function in functions for image in images)
    scores = np.array([(checkerboard_score(out), radial_distance(out, x)) for out, x in pairs])
    return {
        name: (float(column.mean()), float(column.std()))
        for name, column in zip(("checkerboard", "radial_distance"), scores.T, strict=True)
    }
