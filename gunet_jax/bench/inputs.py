"""Photos of any size to time on."""

import itertools

import numpy as np
from PIL import Image

from gunet_jax.media.files import parse_size
from gunet_jax.media.photo import read_photo
from gunet_jax.refsr.data.bicubic import downscale
from gunet_jax.zoo.loading import SAMPLE_PHOTOS

_PIECE, _PARALLAX = 150, (5, 22, 41)


def photo_of_size(size: str) -> np.ndarray:
    """A real photo, mirrored to fill "WxH": enlarging it would make it too easy to compress."""
    width, height = parse_size(size)
    photo = read_photo(SAMPLE_PHOTOS / "coffee.png").pixels[:height, :width]
    missing = [(0, height - photo.shape[0]), (0, width - photo.shape[1]), (0, 0)]
    return np.pad(photo, missing, "symmetric")


def upscaling_pair(size: str) -> tuple[np.ndarray, np.ndarray]:
    """The small image for a result of "WxH", and a reference of that size with three depths.

    Mirrored copies would match each other, so the scene is a mosaic in which no piece recurs.
    """
    width, height = parse_size(size)
    rng, photo = np.random.default_rng(0), read_photo(SAMPLE_PHOTOS / "astronaut.png").pixels
    scene = Image.new("RGB", (width + _PARALLAX[-1], height))
    for left, top in itertools.product(range(0, scene.width, _PIECE), range(0, height, _PIECE)):
        x, y, side = *rng.integers(100, 240, 2).tolist(), int(rng.integers(100, 200))
        piece = Image.fromarray(photo).rotate(rng.uniform(0, 360), Image.Resampling.BICUBIC)
        scene.paste(piece.resize((_PIECE, _PIECE), box=(x, y, x + side, y + side)), (left, top))
    whole = np.asarray(scene)
    bands = zip(np.array_split(whole, len(_PARALLAX)), _PARALLAX, strict=True)
    return downscale(whole[:, :width], 4), np.vstack([band[:, x : x + width] for band, x in bands])
