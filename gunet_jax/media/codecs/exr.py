"""OpenEXR."""

import contextlib
import functools
import io
import os
import struct
from pathlib import Path

import numpy as np
import OpenEXR

from gunet_jax.errors import InputError
from gunet_jax.media.color import primaries
from gunet_jax.media.color.spaces import ColorSpace
from gunet_jax.media.container import Container, strips
from gunet_jax.media.files import check_size, decoding, writing
from gunet_jax.media.metadata import ifd
from gunet_jax.media.metadata.xmp import as_text
from gunet_jax.ops.depth import with_depth

OpenEXR.set_global_thread_count(os.cpu_count() or 1)

# OpenEXR's standard attributes, and the tags of EXIF that say the same.
_TEXTS = {"owner": 0x8298, "comments": 0x10E, "cameraMake": 0x10F, "cameraModel": 0x110}
_TEXTS |= {"capDate": 0x9003, "lensMake": 0xA433, "lensModel": 0xA434, "cameraSerialNumber": 0xA431}
_NUMBERS = {"expTime": 0x829A, "aperture": 0x829D, "isoSpeed": 0x8827, "nominalFocalLength": 0x920A}
# For each, the GPS tag that holds its size, and how the tag before it says that it is negative.
_PLACES = {"latitude": (2, b"S"), "longitude": (4, b"W"), "altitude": (6, b"\1")}


def _window_size(window: tuple[np.ndarray, np.ndarray]) -> tuple[int, int]:
    (left, top), (right, bottom) = (corner.tolist() for corner in window)
    return right - left + 1, bottom - top + 1


def _from_luminance_chroma(
    channels: dict[str, np.ndarray], weights: np.ndarray
) -> list[np.ndarray]:
    y = channels["Y"]
    rows, columns = np.arange(y.shape[0])[:, None], np.arange(y.shape[1])

    def primary(name: str) -> np.ndarray:
        # Chroma is sampled at even pixels; odd ones lie halfway between two samples.
        chroma = np.pad(channels[name], (0, 1), "edge")
        corners = [chroma[(rows + i) // 2, (columns + j) // 2] for i in (0, 1) for j in (0, 1)]
        return y * (1 + (channels[name] if channels[name].shape == y.shape else sum(corners) / 4))

    red, blue = primary("RY"), primary("BY")
    green = (y - weights[0] * red - weights[2] * blue) / weights[1]
    return [red, green, blue]


def _in_display_window(pixels: np.ndarray, header: dict) -> np.ndarray:
    """Crops what lies outside the display window, and fills what is missing with black."""
    (data_first, data_last), (first, last) = header["dataWindow"], header["displayWindow"]
    if np.array_equal(header["dataWindow"], header["displayWindow"]):
        return pixels
    width, height = _window_size(header["displayWindow"])
    start, stop = np.maximum(data_first, first), np.minimum(data_last, last) + 1
    shown = np.zeros((height, width, pixels.shape[-1]), pixels.dtype)
    if (start < stop).all():
        target, source = (
            tuple(slice(a, b) for a, b in zip(start - origin, stop - origin, strict=True))[::-1]
            for origin in (first, data_first)
        )
        shown[target] = pixels[source]
    return shown


def _is_complete(data: bytes) -> bool:
    """Whether the last chunk ends within the file; the library would print lines of its own."""
    tiled, deep_or_multipart = data[5] & 2, data[5] & 0x18
    position = 8
    while data[position]:  # Each attribute has a name, a type, a size and a value.
        position = data.index(0, data.index(0, position) + 1) + 1
        position += 4 + struct.unpack_from("<I", data, position)[0]
    if deep_or_multipart:
        return True
    position, first, last = position + 1, len(data), 0
    while position < first:  # The table of offsets ends where the first chunk starts.
        (offset,) = struct.unpack_from("<Q", data, position)
        position, first, last = position + 8, min(first, offset), max(last, offset)
    size_at = last + (16 if tiled else 4)
    return first > 0 and size_at + 4 + struct.unpack_from("<I", data, size_at)[0] <= len(data)


def _decode(data: bytes, header: dict, own: primaries.Primaries) -> np.ndarray:
    """The first part's display window. Alpha stays associated with the light."""
    with decoding():
        image = OpenEXR.File(io.BytesIO(data), separate_channels=True)
    if not image.parts:
        raise InputError("the EXR file's pixels are damaged")
    channels = {name: channel.pixels for name, channel in image.channels().items()}
    if channels.keys() >= set("RGB"):
        planes = [channels[name] for name in "RGB"]
    elif channels.keys() >= {"Y", "RY", "BY"}:
        floats = {name: plane.astype(np.float32) for name, plane in channels.items()}
        planes = _from_luminance_chroma(floats, primaries.to_xyz(own)[1].astype(np.float32))
    elif "Y" in channels:
        planes = [channels["Y"]]
    else:
        raise InputError(f"has neither R, G and B nor Y among its channels {sorted(channels)}")
    planes += [channels["A"]] if "A" in channels else []
    shape = _window_size(header["dataWindow"])[::-1]
    if any(plane.shape != shape or plane.dtype == object for plane in planes):
        raise InputError("is an EXR file with deep or subsampled colours, which is not supported")
    half = all(plane.dtype == np.float16 for plane in planes)
    pixels = np.stack(planes, axis=-1, dtype=np.float16 if half else np.float32)
    return _in_display_window(pixels, header)


def read(data: bytes) -> Container:
    complete = False
    with contextlib.suppress(IndexError, ValueError, OverflowError, struct.error):
        complete = _is_complete(data)
    if not complete:
        raise InputError("the EXR file is truncated")
    with decoding():
        header = dict(OpenEXR.File(io.BytesIO(data), header_only=True).header())
    for window in ("dataWindow", "displayWindow"):
        check_size(*_window_size(header[window]))
    own = primaries.as_declared(header.get("chromaticities", ()))
    exif, xmp = header.get("exif"), header.get("xmp")
    return Container(
        functools.partial(_decode, data, header, own),
        ColorSpace(own, "linear"),
        exif.data if isinstance(exif, OpenEXR.Bytes) else b"",
        xmp.encode() if isinstance(xmp, str) else b"",
        orientation=1,
    )


def _attributes(exif: bytes, xmp: bytes) -> dict[str, object]:
    """The standard attributes that EXIF can fill, and EXIF and XMP themselves."""
    first = ifd.read_directory(exif)
    tags, gps = (
        ifd.Directory(first.entries | first.child(ifd.EXIF).entries, {}),
        first.child(ifd.GPS),
    )
    found: dict[str, object] = {"exif": OpenEXR.Bytes(exif)} if exif else {}
    texts = {name: tags.blob(tag).partition(b"\0")[0] for name, tag in _TEXTS.items()}
    found |= {name: as_text(text) for name, text in (texts | {"xmp": xmp}).items() if text}
    found |= {name: float(x[0]) for name, tag in _NUMBERS.items() if (x := tags.numbers(tag))}
    for name, (tag, negative) in _PLACES.items():
        if parts := gps.numbers(tag)[:3]:
            size = sum(part / 60**i for i, part in enumerate(parts))
            found[name] = -size if gps.blob(tag - 1).startswith(negative) else size
    return found


def write_exr(
    path: Path,
    light: np.ndarray,
    alpha: np.ndarray | None = None,
    *,
    exif: bytes = b"",
    xmp: bytes = b"",
) -> None:
    """Writes BT.709 as half floats. `alpha` is multiplied in, as the format requires."""
    if alpha is None:
        pixels = np.ascontiguousarray(light, np.float16)
    else:
        pixels = np.empty((*light.shape[:2], 4), np.float16)
        for rows in strips(light):
            opacity = with_depth(alpha[rows], np.float32)
            pixels[rows, :, :3], pixels[rows, :, 3:] = light[rows] * opacity, opacity
    header = {"compression": OpenEXR.ZIP_COMPRESSION, "chromaticities": primaries.BT709}
    image = OpenEXR.File(_attributes(exif, xmp) | header, {"RGBA"[: pixels.shape[-1]]: pixels})
    # The library turns the errors of the file, such as a full disk, into its own.
    with writing(path) as partial, partial.open("wb") as file, decoding():
        image.write(file)
