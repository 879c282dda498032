"""What each codec tells of a file from its headers, and the steps that several of them share."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gunet_jax.media.color.spaces import ColorSpace
from gunet_jax.media.gain_map import GainMap

if TYPE_CHECKING:
    from gunet_jax.media.codecs.jpeg import Jpeg

_STRIP_PIXELS = 1 << 17


class Container(NamedTuple):
    decode: Callable[[], np.ndarray]
    """Gives (H, W, C) codes: grey or RGB, followed by alpha if C is 2 or 4."""
    space: ColorSpace | None = None
    """None if the file declares none outside its EXIF."""
    exif: bytes = b""
    xmp: bytes = b""
    orientation: int | None = None
    """The EXIF orientation that `decode` leaves to be applied; None takes it from `exif`."""
    several: bool = False
    """Whether there are further frames or pages."""
    gain_map: Callable[[], GainMap] | None = None
    """Gives the map, lying the way that `decode` gives the picture."""
    jpeg: "Jpeg | None" = None
    """The file itself, if it can serve as an Ultra HDR base."""


def strips(image: np.ndarray) -> Iterator[slice]:
    """Ranges of rows that are small enough for their temporary arrays to stay in the cache."""
    step = max(_STRIP_PIXELS // image.shape[1], 1)
    return (slice(top, top + step) for top in range(0, len(image), step))


def full_range(codes: np.ndarray, black: int, white: int) -> np.ndarray:
    """Stretches the codes from `black` to `white` over the whole of their type."""
    top = np.iinfo(codes.dtype).max
    table = np.interp(np.arange(top + 1), [black, white], [0, top]).round().astype(codes.dtype)
    return table[codes]


def unassociated(codes: np.ndarray) -> np.ndarray:
    """Divides, in place, integer colours by the alpha that follows them."""
    white = np.iinfo(codes.dtype).max
    for rows in strips(codes):
        part = codes[rows]
        scale = np.float32(white) / np.maximum(part[..., -1:], 1)
        part[..., :-1] = np.minimum(part[..., :-1] * scale + 0.5, white)
    return codes
