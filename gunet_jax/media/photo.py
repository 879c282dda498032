"""Ordinary photos: read upright, in sRGB and at their full depth, however they were saved."""

import io
import re
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import imageio.v3 as iio
import numpy as np
import pi_heif
from PIL import ExifTags, Image, JpegImagePlugin, UnidentifiedImageError

from gunet_jax.errors import InputError
from gunet_jax.media import profiles
from gunet_jax.media.files import MAX_PIXELS, blaming, check_size, write_bytes
from gunet_jax.media.formats import hdr_format
from gunet_jax.media.jpeg import Jpeg, parse_jpeg
from gunet_jax.ops.depth import with_depth

pi_heif.register_heif_opener()
# Pillow's own limit would refuse the photos of a 200-megapixel phone.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)

GAIN_MAP = "it has a gain map"

_PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "AVIF", "HEIF", "GIF")
_GAIN_MAP = re.compile(
    rb"hdr-gain-map/|urn:iso:std:iso:ts:21496|HDRGainMap|aux:hdrgainmap|infe\x02.{7}tmap", re.DOTALL
)
# For each EXIF orientation: (transpose, then flip rows, then flip columns).
_ORIENTATIONS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}
_JPEG_READ_AHEAD = 16
_TIFF_BITS, _TIFF_PLANAR, _TIFF_STRIPS = 258, 284, (273, 279)


class Photo(NamedTuple):
    pixels: np.ndarray
    """(H, W, 3) uint8 or uint16 sRGB, upright."""
    alpha: np.ndarray | None = None
    """(H, W, 1) of the same type, unless the photo is opaque."""
    jpeg: Jpeg | None = None
    """The file itself, if it can serve as an Ultra HDR base."""
    orientation: int = 1
    """The EXIF orientation that was applied."""
    hdr_kind: str | None = None
    """Set if the file is HDR already; `pixels` are then its SDR base, or its PQ or HLG codes."""
    exif: bytes = b""
    xmp: bytes = b""


def upright(image: np.ndarray, orientation: int) -> np.ndarray:
    transpose, flip_rows, flip_columns = _ORIENTATIONS.get(orientation, (False, False, False))
    image = image.swapaxes(0, 1) if transpose else image
    return image[:: -1 if flip_rows else 1, :: -1 if flip_columns else 1]


def as_stored(image: np.ndarray, orientation: int) -> np.ndarray:
    """Undoes `upright`. All but the two quarter turns are their own inverse."""
    return upright(image, {6: 8, 8: 6}.get(orientation, orientation))


def _colour_tags(image: Image.Image, jpeg: Jpeg | None, data: bytes) -> tuple[int, str | None]:
    """What Pillow passes over: the H.273 code of the primaries, and what makes the file HDR."""
    found, metadata = None, jpeg.trailer if jpeg else b""
    if image.format == "PNG":
        found = re.search(rb"\0\0\0\x04cICP(.)(.)", data[: data.find(b"IDAT")], re.DOTALL)
    elif image.format in ("AVIF", "HEIF"):
        metadata = data[: data.find(b"mdat")]
        found = re.search(rb"colrnclx\0(.)\0(.)", metadata, re.DOTALL)
    primaries_code, transfer = (found[1][0], found[2][0]) if found else (0, 0)
    if transfer in profiles.HDR_TRANSFERS:
        return 0, profiles.HDR_TRANSFERS[transfer]
    return primaries_code, GAIN_MAP if _GAIN_MAP.search(metadata) else None


def _deep_pixels(image: Image.Image, data: bytes) -> np.ndarray | None:
    """Pixels of more than 8 bits, which Pillow would cut to 8; None for any other file."""
    if image.format == "PNG" and data[24] == 16:
        return imagecodecs.png_decode(data)
    if image.format == "HEIF" and image.info.get("bit_depth", 8) > 8:
        return np.asarray(pi_heif.open_heif(data, convert_hdr_to_8bit=False))
    if image.format == "AVIF" and (found := re.search(rb"av1C..(.)", data, re.DOTALL)):
        high_depth, twelve_bits = found[1][0] & 0x40, found[1][0] & 0x20
        if high_depth:
            scale = np.float32(65535 / (4095 if twelve_bits else 1023))
            return np.round(imagecodecs.avif_decode(data, 0) * scale).astype(np.uint16)
    tags = getattr(image, "tag_v2", {})
    if max(tags.get(_TIFF_BITS, (8,))) > 8:
        pixels = imagecodecs.tiff_decode(data)
        if pixels.dtype != np.uint16 or max(tags[_TIFF_BITS]) != 16:
            raise InputError(f"a TIFF of {max(tags[_TIFF_BITS])}-bit {pixels.dtype} is unsupported")
        return (
            np.moveaxis(pixels, 0, -1)
            if tags.get(_TIFF_PLANAR) == 2 and pixels.ndim == 3
            else pixels
        )
    return None


def _shallow_pixels(image: Image.Image, profile: bytes | None) -> np.ndarray:
    if image.mode == "CMYK" and profiles.profile_channels(profile) == 4:
        return np.asarray(image)
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _decode(data: bytes) -> Photo:
    try:
        image = Image.open(io.BytesIO(data), formats=_PILLOW_FORMATS)
    except UnidentifiedImageError:
        raise InputError(
            "is damaged, or not an 8- or 16-bit photo of a known format" if data else "is empty"
        ) from None
    except Image.DecompressionBombError:
        raise InputError(f"is past the limit of {MAX_PIXELS // 10**6} megapixels") from None
    check_size(*image.size)
    jpeg = parse_jpeg(data) if image.format in ("JPEG", "MPO") else None
    _check_enough_data(image, jpeg, data)
    if jpeg and jpeg.has_one_scan():
        # At the end marker libjpeg paints what is missing grey; without it, it reports the lack.
        image = Image.open(io.BytesIO(jpeg.encode()[:-2] + bytes(_JPEG_READ_AHEAD)))
    primaries_code, hdr_kind = _colour_tags(image, jpeg, data)
    profile = image.info.get("icc_profile") or profiles.profile_for(primaries_code)

    pixels = _deep_pixels(image, data)
    if pixels is None:
        pixels = _shallow_pixels(image, profile)
    # Asked for only now, because Pillow turns a TIFF upright as it loads and drops the tag.
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    pixels, alpha = upright(np.atleast_3d(pixels), orientation), None
    if pixels.shape[-1] in (2, 4) and image.mode != "CMYK":
        pixels, alpha = pixels[..., :-1], pixels[..., -1:]
        if image.mode in ("RGB", "RGBX") and not image.has_transparency_data:
            alpha = None  # A TIFF's spare channel.
        elif alpha.min() == np.iinfo(alpha.dtype).max:
            alpha = None
    pixels = profiles.to_srgb(pixels, profile)
    if pixels.shape[-1] == 4:
        raise InputError("16-bit CMYK needs an embedded colour profile")
    # Ultra HDR decoders take only colour JPEGs, in 4:4:4, 4:2:2 or 4:2:0.
    if jpeg and (image.mode != "RGB" or JpegImagePlugin.get_sampling(image) < 0):
        jpeg = None
    exif, xmp = (image.info.get(name) or b"" for name in ("exif", "xmp"))
    return Photo(pixels, alpha, jpeg, orientation, hdr_kind, exif.removeprefix(b"Exif\0\0"), xmp)


def _check_enough_data(image: Image.Image, jpeg: Jpeg | None, data: bytes) -> None:
    """Refuses a header that promises too much, before a decoder takes memory for it."""
    pixels, tags = image.width * image.height, getattr(image, "tag_v2", {})
    # No JPEG or deflate stream is denser than these limits.
    if (
        (jpeg and pixels > 600 * len(jpeg.scans))
        or (image.format == "PNG" and pixels > 8400 * len(data))
        or any(map(lambda a, n: a + n > len(data), *(tags.get(t, ()) for t in _TIFF_STRIPS)))
    ):
        raise InputError(f"is truncated: too little data for {image.width}x{image.height} pixels")


def read_photo(path: Path) -> Photo:
    """Goes by the file's content, not its name."""
    with blaming(path):
        if hdr_format(path):
            raise InputError("is already HDR")
        return _decode(path.read_bytes())


def read_8_bits(path: Path) -> np.ndarray:
    """Just the pixels, as (H, W, 3) uint8."""
    return with_depth(read_photo(path).pixels, np.uint8)


def encode_jpeg(picture: np.ndarray, **options: Any) -> bytes:
    return iio.imwrite("<bytes>", picture, plugin="pillow", extension=".jpg", **options)


def through_jpeg(picture: np.ndarray, *, quality: int) -> np.ndarray:
    return iio.imread(encode_jpeg(picture, quality=quality), plugin="pillow")


def write_picture(path: Path, picture: np.ndarray) -> None:
    """An 8-bit picture, in the format that the extension names."""
    with blaming(path):
        data = iio.imwrite("<bytes>", picture, plugin="pillow", extension=path.suffix.lower())
    write_bytes(path, data)
