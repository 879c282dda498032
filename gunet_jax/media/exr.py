"""OpenEXR."""

import contextlib
import io
import os
import struct
from pathlib import Path

import numpy as np
import OpenEXR

from gunet_jax.errors import InputError
from gunet_jax.media import primaries
from gunet_jax.media.files import check_size, writing

OpenEXR.set_global_thread_count(os.cpu_count() or 1)


def _window_size(window: tuple[np.ndarray, np.ndarray]) -> tuple[int, int]:
    (left, top), (right, bottom) = (corner.tolist() for corner in window)
    return right - left + 1, bottom - top + 1


def _from_luminance_chroma(channels: dict[str, np.ndarray], weights: np.ndarray) -> np.ndarray:
    y = channels["Y"]
    rows, columns = np.arange(y.shape[0])[:, None], np.arange(y.shape[1])

    def primary(name: str) -> np.ndarray:
        # Chroma is sampled at even pixels; odd ones lie halfway between two samples.
        chroma = np.pad(channels[name], (0, 1), "edge")
        corners = [chroma[(rows + i) // 2, (columns + j) // 2] for i in (0, 1) for j in (0, 1)]
        return y * (1 + (channels[name] if channels[name].shape == y.shape else sum(corners) / 4))

    red, blue = primary("RY"), primary("BY")
    green = (y - weights[0] * red - weights[2] * blue) / weights[1]
    return np.stack([red, green, blue], axis=-1)


def _in_display_window(pixels: np.ndarray, header: dict) -> np.ndarray:
    """Crops what lies outside the display window, and fills what is missing with black."""
    (data_first, data_last), (first, last) = header["dataWindow"], header["displayWindow"]
    width, height = _window_size(header["displayWindow"])
    start, stop = np.maximum(data_first, first), np.minimum(data_last, last) + 1
    shown = np.zeros((height, width, 3), np.float32)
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


def read_exr(path: Path) -> np.ndarray:
    """The first part's display window, in BT.709."""
    data, complete = path.read_bytes(), False
    with contextlib.suppress(IndexError, ValueError, OverflowError, struct.error):
        complete = _is_complete(data)
    if not complete:
        raise InputError("the EXR file is truncated")
    header = dict(OpenEXR.File(io.BytesIO(data), header_only=True).header())
    for window in ("dataWindow", "displayWindow"):
        check_size(*_window_size(header[window]))
    image = OpenEXR.File(io.BytesIO(data), separate_channels=True)
    if not image.parts:
        raise InputError("the EXR file's pixels are damaged")
    channels = {name: c.pixels.astype(np.float32) for name, c in image.channels().items()}
    chromaticities = header.get("chromaticities", primaries.BT709)
    if channels.keys() >= set("RGB"):
        pixels = np.stack([channels[name] for name in "RGB"], axis=-1)
    elif channels.keys() >= {"Y", "RY", "BY"}:
        pixels = _from_luminance_chroma(channels, primaries.to_xyz(chromaticities)[1])
    elif "Y" in channels:
        pixels, chromaticities = channels["Y"][..., None], primaries.BT709
    else:
        raise InputError(f"has neither R, G and B nor Y among its channels {sorted(channels)}")
    if not np.allclose(chromaticities, primaries.BT709, atol=1e-3):
        pixels = pixels @ primaries.conversion(chromaticities)
    return _in_display_window(pixels, header)


def write_exr(path: Path, light: np.ndarray, alpha: np.ndarray | None = None) -> None:
    """Writes half floats. Integer `alpha` is stored premultiplied, as the format requires."""
    if alpha is not None:
        opacity = alpha / np.float32(np.iinfo(alpha.dtype).max)
        light = np.concatenate([light * opacity, opacity], axis=-1)
    pixels = np.ascontiguousarray(light, np.float16)
    header = {"compression": OpenEXR.ZIP_COMPRESSION, "chromaticities": primaries.BT709}
    with writing(path) as partial, partial.open("wb") as file:
        OpenEXR.File(header, {"RGB" if alpha is None else "RGBA": pixels}).write(file)
