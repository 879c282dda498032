"""Radiance RGBE."""

import math
import re
from pathlib import Path

import imagecodecs
import numpy as np

from gunet_jax.errors import InputError
from gunet_jax.media import primaries
from gunet_jax.media.files import check_size, write_bytes

_HEADER = re.compile(rb"(.*?\n)\r?\n([-+][XY]) (\d+) ([-+][XY]) (\d+)\r?\n", re.DOTALL)


def read_radiance(path: Path) -> np.ndarray:
    """Undoes the header's EXPOSURE, and converts its PRIMARIES to BT.709."""
    data = path.read_bytes()
    if not (header := _HEADER.match(data)):
        raise InputError("the Radiance header has no resolution line")
    text, slow_axis, height, fast_axis, width = header.groups()
    check_size(int(width), int(height))
    if (slow_axis, fast_axis) != (b"-Y", b"+X") or b"FORMAT=32-bit_rle_xyze" in text:
        raise InputError("only top-to-bottom RGB Radiance files are supported")
    light = np.empty((int(height), int(width), 3), np.float32)
    try:
        # The codec's own header parser trips over long or unusual lines.
        light = imagecodecs.rgbe_decode(data[header.end() :], header=False, rle=True, out=light)
    except (imagecodecs.RgbeError, ValueError) as error:
        raise InputError(
            "the Radiance pixels are truncated, or use the run-length code from before 1991"
        ) from error
    # FreeImage writes EXPOSURE=0 for "unknown".
    exposures = [float(value) for value in re.findall(rb"^EXPOSURE=(.+)", text, re.MULTILINE)]
    light /= math.prod(value for value in exposures if value > 0)
    if found := re.search(rb"^PRIMARIES=(.+)", text, re.MULTILINE):
        chromaticities = [float(value) for value in found[1].split()]
        if all(chromaticities[1::2]):  # Some converters write zeros for "unknown".
            light = light @ primaries.conversion(chromaticities)
    return light


def write_radiance(path: Path, light: np.ndarray) -> None:
    height, width, _ = light.shape
    # Run-length coding can grow noise a little, which the codec's own buffer has no room for.
    room = 256 + height * (5 * width + 16)
    pixels = np.ascontiguousarray(light, np.float32)
    write_bytes(path, imagecodecs.rgbe_encode(pixels, header=True, out=room))
