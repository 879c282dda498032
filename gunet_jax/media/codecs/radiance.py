"""Radiance RGBE."""

import contextlib
import functools
import math
import re
from pathlib import Path

import imagecodecs
import numpy as np

from gunet_jax.errors import InputError
from gunet_jax.media.color import primaries
from gunet_jax.media.color.spaces import ColorSpace
from gunet_jax.media.container import Container
from gunet_jax.media.files import check_size, write_bytes

_HEADER = re.compile(rb"(.*?\n)\r?\n([-+][XY]) (\d{1,9}) ([-+][XY]) (\d{1,9})\r?\n", re.DOTALL)
_MOST_PIXELS_PER_BYTE = 16


def _numbers(text: bytes, name: bytes) -> list[float]:
    numbers = []
    for line in re.findall(rb"^%s=(.+)" % name, text, re.MULTILINE):
        with contextlib.suppress(ValueError):
            numbers += [float(word) for word in line.split()]
    return numbers


def _decode(body: bytes, height: int, width: int, exposure: float) -> np.ndarray:
    refusal = "the Radiance pixels are truncated, or use the run-length code from before 1991"
    if height * width > _MOST_PIXELS_PER_BYTE * len(body):
        raise InputError(refusal)
    light = np.empty((height, width, 3), np.float32)
    try:
        # The codec's own header parser trips over long or unusual lines.
        light = imagecodecs.rgbe_decode(body, header=False, rle=True, out=light)
    except (imagecodecs.RgbeError, ValueError) as error:
        raise InputError(refusal) from error
    with np.errstate(over="ignore"):
        return np.divide(light, exposure if 1e-30 < exposure < 1e30 else 1, out=light)


def read(data: bytes) -> Container:
    """Undoes the header's EXPOSURE."""
    if not (header := _HEADER.match(data)):
        raise InputError("the Radiance header has no resolution line")
    text, slow_axis, height, fast_axis, width = header.groups()
    check_size(int(width), int(height))
    if (slow_axis, fast_axis) != (b"-Y", b"+X") or b"FORMAT=32-bit_rle_xyze" in text:
        raise InputError("only top-to-bottom RGB Radiance files are supported")
    # FreeImage writes EXPOSURE=0 for "unknown".
    exposure = math.prod(value for value in _numbers(text, b"EXPOSURE") if value > 0)
    return Container(
        functools.partial(_decode, data[header.end() :], int(height), int(width), exposure),
        ColorSpace(primaries.as_declared(_numbers(text, b"PRIMARIES")[:8]), "linear"),
    )


def write_radiance(path: Path, light: np.ndarray) -> None:
    height, width, _ = light.shape
    # Run-length coding can grow noise a little, which the codec's own buffer has no room for.
    room = 256 + height * (5 * width + 16)
    pixels = np.ascontiguousarray(light, np.float32)
    write_bytes(path, imagecodecs.rgbe_encode(pixels, header=True, out=room))
