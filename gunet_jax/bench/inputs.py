"""Photos of any size to time on."""

import re

import numpy as np

from gunet_jax.errors import InputError
from gunet_jax.media.photo import read_photo
from gunet_jax.zoo.loading import SAMPLE_PHOTOS


def photo_of_size(size: str) -> np.ndarray:
    """A real photo, mirrored to fill "WxH": enlarging it would make it too easy to compress."""
    if not (found := re.fullmatch(r"\s*([1-9]\d*)x([1-9]\d*)\s*", size)):
        raise InputError(f"a benchmark size must look like 1920x1080, got {size!r}")
    width, height = map(int, found.groups())
    photo = read_photo(SAMPLE_PHOTOS / "coffee.png").pixels[:height, :width]
    missing = [(0, height - photo.shape[0]), (0, width - photo.shape[1]), (0, 0)]
    return np.pad(photo, missing, "symmetric")
