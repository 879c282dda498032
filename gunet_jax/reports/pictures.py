"""Pictures of spectra."""

import numpy as np
from numpy.typing import ArrayLike

from gunet_jax.ops.fourier import spectrum

_DECADES = 4


def _relative_spectrum(image: ArrayLike) -> np.ndarray:
    """Over each channel's standard deviation, so that pictures of different images compare."""
    image = np.asarray(image, np.float32)
    return np.asarray(spectrum(image)) / (image.std(axis=(0, 1), dtype=np.float64) + 1e-20)


def _to_8_bits(x: np.ndarray) -> np.ndarray:
    return np.round(255 * np.clip(x, 0, 1)).astype(np.uint8)


def spectrum_picture(image: ArrayLike) -> np.ndarray:
    """Logarithmic, from a thousandth of the standard deviation to ten times it."""
    return _to_8_bits((np.log10(_relative_spectrum(image) + 1e-9) + 3) / _DECADES)


def spectrum_exposure(image: ArrayLike, stops: float) -> np.ndarray:
    """Linear with gamma 2.2; at 0 stops, the standard deviation is white."""
    return _to_8_bits((_relative_spectrum(image) * 2.0**stops) ** (1 / 2.2))
