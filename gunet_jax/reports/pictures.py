"""Pictures of spectra."""

import numpy as np
from numpy.typing import ArrayLike

from gunet_jax.ops.depth import with_depth
from gunet_jax.ops.fourier import spectrum

_DECADES = 4


def _relative_spectrum(image: ArrayLike) -> np.ndarray:
    """Divides the spectrum by each channel's standard deviation, so that images compare."""
    image = np.asarray(image, np.float32)
    return np.asarray(spectrum(image)) / (image.std(axis=(0, 1), dtype=np.float64) + 1e-20)


def spectrum_picture(image: ArrayLike) -> np.ndarray:
    """Draws the spectrum on a log scale, from 0.001 to 10 times the standard deviation."""
    return with_depth((np.log10(_relative_spectrum(image) + 1e-9) + 3) / _DECADES, np.uint8)


def spectrum_exposure(image: ArrayLike, stops: float) -> np.ndarray:
    """Draws the spectrum with gamma 2.2. At 0 stops, the standard deviation is white."""
    return with_depth((_relative_spectrum(image) * 2.0**stops) ** (1 / 2.2), np.uint8)
