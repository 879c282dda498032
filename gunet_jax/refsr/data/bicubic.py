"""The customary change of size: Pillow's antialiased bicubic filter, by a factor of 4."""

import functools

import numpy as np
import scipy.sparse
from PIL import Image

from gunet_jax.ops.resize import cubic

SCALE = 4


def resize(photo: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resizes an (H, W, 3) uint8 photo, or one (H, W) float32 plane."""
    return np.asarray(Image.fromarray(photo).resize((width, height), Image.Resampling.BICUBIC))


def downscale(photo: np.ndarray) -> np.ndarray:
    return resize(photo, photo.shape[0] // SCALE, photo.shape[1] // SCALE)


def enlarge(photo: np.ndarray) -> np.ndarray:
    return resize(photo, photo.shape[0] * SCALE, photo.shape[1] * SCALE)


def trim(photo: np.ndarray) -> np.ndarray:
    """Drops the rows and columns that `downscale` would have to stretch."""
    return photo[: photo.shape[0] // SCALE * SCALE, : photo.shape[1] // SCALE * SCALE]


@functools.lru_cache(maxsize=8)
def downscale_matrix(size: int, *, slope: bool = False) -> scipy.sparse.csr_array:
    """Returns `downscale` along one axis as a matrix, or with `slope` its spatial derivative."""
    offsets = np.arange(-6, 10)
    sources = SCALE * np.arange(size // SCALE)[:, None] + offsets
    weights = cubic((offsets - 1.5) / SCALE) * ((sources >= 0) & (sources < size))
    weights /= weights.sum(axis=1, keepdims=True)

    def reading(shift: int) -> scipy.sparse.csr_array:
        places = np.indices(sources.shape)[0].ravel(), (sources + shift).clip(0, size - 1).ravel()
        return scipy.sparse.csr_array((weights.ravel(), places), (len(sources), size))

    return (reading(1) - reading(-1)) * (SCALE / 2) if slope else reading(0)
