"""WebP, BMP and GIF, which Pillow reads; and Pillow's images as arrays."""

import functools
import io
from collections.abc import Callable

import numpy as np
from PIL import BmpImagePlugin, GifImagePlugin, Image, WebPImagePlugin

from gunet_jax.errors import InputError
from gunet_jax.media.color import profiles
from gunet_jax.media.color.spaces import SRGB
from gunet_jax.media.container import Container
from gunet_jax.media.files import check_size, decoding
from gunet_jax.media.metadata import exif as exifs

# `Image.open` would apply Pillow's limit on size, which is the host program's to set.
_OPENERS: dict[bytes, Callable[[io.BytesIO], Image.Image]] = {
    b"RI": WebPImagePlugin.WebPImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"GI": GifImagePlugin.GifImageFile,
}
_GREY_MODES = ("1", "L", "LA", "La")


def codes_of(image: Image.Image, profile: bytes | None = None) -> np.ndarray:
    """(H, W, C) grey or RGB of an 8-bit image in any mode, followed by its alpha if it has any."""
    if image.mode == "CMYK":
        return profiles.from_ink(np.asarray(image), profile)
    mode = ("L" if image.mode in _GREY_MODES else "RGB") + "A" * image.has_transparency_data
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))


def srgb_of(image: Image.Image) -> np.ndarray:
    """The same for a caller's image, with inks as sRGB."""
    profile = image.info.get("icc_profile")
    codes = codes_of(image, profile)
    return (
        profiles.convert(codes, profiles.ink_space(profile), SRGB)
        if image.mode == "CMYK"
        else codes
    )


def _decode(image: Image.Image) -> np.ndarray:
    with decoding():
        image.load()
    return codes_of(image)


def read(data: bytes) -> Container:
    with decoding():
        image = _OPENERS[data[:2]](io.BytesIO(data))
        check_size(*image.size)
        several = getattr(image, "is_animated", False)
    return Container(
        functools.partial(_decode, image),
        profiles.from_profile(image.info.get("icc_profile")),
        image.info.get("exif", b"").removeprefix(exifs.PREFIX),
        image.info.get("xmp", b""),
        several=several,
    )


def encode_webp(codes: np.ndarray, *, profile: bytes, exif: bytes, xmp: bytes) -> list[bytes]:
    """Takes (H, W, 3 or 4) uint8."""
    if max(codes.shape) > 16383:
        raise InputError("a WebP cannot be more than 16,383 pixels a side")
    file = io.BytesIO()
    Image.fromarray(codes).save(file, "WEBP", quality=95, icc_profile=profile, exif=exif, xmp=xmp)
    return [file.getvalue()]
