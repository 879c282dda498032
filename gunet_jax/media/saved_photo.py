"""Writing an ordinary sRGB photo, with its depth, its alpha and what its source said of itself."""

import io
import re
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from gunet_jax.errors import InputError
from gunet_jax.media.files import blaming, write_bytes
from gunet_jax.ops.depth import with_depth

_OPTIONS: dict[str, dict] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "PNG": {"compress_level": 2},  # The default takes four times as long, to save a tenth.
    "WEBP": {"quality": 95},
    "TIFF": {},
}
# XMP that describes the source file's own layout, and would mislead a reader of the new one.
_STALE = (
    rb"(?:tiff:Orientation|hdrgm:\w+|Container:Directory|G?Camera:(?:MotionPhoto|MicroVideo)\w*)"
)
_STALE_XMP = re.compile(rb"""\s%s=(["']).*?\1|<(%s)\b.*?</\2>""" % (_STALE, _STALE), re.DOTALL)


def _format(path: Path) -> str:
    return Image.registered_extensions()[path.suffix.lower()]


def check_can_hold(path: Path, pixels: np.ndarray) -> None:
    if _format(path) == "JPEG" and pixels.shape[-1] == 4:
        raise InputError(f"has transparency, which {path} cannot hold; write a .png")


def _upright_exif(exif: bytes, width: int, height: int) -> Image.Exif:
    """The pixels are upright and in sRGB by now. Pillow leaves the old thumbnail out."""
    tags, base = Image.Exif(), ExifTags.Base
    tags.load(exif)
    for stale in (base.Orientation, base.ImageWidth, base.ImageLength):
        tags.pop(stale, None)
    if ExifTags.IFD.Exif in tags:
        tags.get_ifd(ExifTags.IFD.Exif).update(
            {base.ExifImageWidth: width, base.ExifImageHeight: height, base.ColorSpace: 1}
        )
    return tags


def _metadata(kind: str, size: tuple[int, int], exif: bytes, xmp: bytes) -> dict:
    """Pillow takes XMP in three ways."""
    tags, xmp = _upright_exif(exif, *size), _STALE_XMP.sub(b"", xmp)
    text = PngImagePlugin.PngInfo()
    if xmp and kind == "PNG":
        text.add_itxt("XML:com.adobe.xmp", xmp)
    if xmp and kind == "TIFF":
        tags[ExifTags.Base.XMLPacket] = xmp
    return {"exif": tags if len(tags) else b"", "xmp": xmp, "pnginfo": text}


def write_photo(path: Path, pixels: np.ndarray, *, exif: bytes = b"", xmp: bytes = b"") -> None:
    """`pixels` are (H, W, 3 or 4). PNG and TIFF keep 16 bits, but then hold no metadata."""
    kind = _format(path)
    with blaming(path):
        if pixels.dtype == np.uint16 and kind == "PNG":
            data = imagecodecs.png_encode(pixels, level=2)
        elif pixels.dtype == np.uint16 and kind == "TIFF":
            alpha = "unassalpha" if pixels.shape[-1] == 4 else None
            data = imagecodecs.tiff_encode(pixels, photometric="rgb", extrasample=alpha)
        else:
            image, file = Image.fromarray(with_depth(pixels, np.uint8)), io.BytesIO()
            image.save(file, kind, **_OPTIONS[kind], **_metadata(kind, image.size, exif, xmp))
            data = file.getvalue()
    write_bytes(path, data)
