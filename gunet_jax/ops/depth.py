"""Converts between 8 bits, 16 bits and [0, 1] floats, for NumPy and JAX arrays alike."""

from typing import Any

import numpy as np

from gunet_jax.ops.color import Image


def _white(dtype: Any) -> int:
    return np.iinfo(dtype).max if np.issubdtype(dtype, np.integer) else 1


def with_depth(image: Image, dtype: Any) -> Image:
    """Rounds to the nearest code, and clips to black and white."""
    if image.dtype == dtype and _white(dtype) > 1:
        return image
    scaled = (image.astype(np.float32) * (_white(dtype) / _white(image.dtype))).clip(
        0, _white(dtype)
    )
    return (scaled.round() if _white(dtype) > 1 else scaled).astype(dtype)
