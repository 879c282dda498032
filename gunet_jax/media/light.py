"""The light of photos that are HDR already, and ordinary pictures of it.

Light is (H, W, 3) float32 in which 1.0 is SDR white. Work goes by strips, to bound the memory.
"""

import functools
import math

import numpy as np

from gunet_jax.media.color.primaries import (
    BT709,
    BT2020,
    DISPLAY_P3,
    Primaries,
    converted,
    narrowest,
)
from gunet_jax.media.color.spaces import ColorSpace, signal_to_light
from gunet_jax.media.container import strips
from gunet_jax.media.gain_map import GainMap
from gunet_jax.ops.color import linear_to_srgb, srgb_to_linear
from gunet_jax.ops.depth import with_depth

_SAMPLES_A_SIDE = 512
_LARGEST = 1e30  # This leaves float32 room for a change of primaries.


def light_of_signal(codes: np.ndarray, space: ColorSpace) -> np.ndarray:
    """From PQ, HLG or floats. NaN becomes 0, and infinity the brightest finite value."""
    light = np.empty((*codes.shape[:2], 3), np.float32)
    colors = np.broadcast_to(codes, light.shape)
    if space.curve != "linear":
        for rows in strips(light):
            light[rows] = signal_to_light(with_depth(colors[rows], np.float32), space)
        return light
    light[:] = colors
    if flawed := [rows for rows in strips(light) if not np.isfinite(light[rows]).all()]:
        brightest = light.max(initial=0, where=np.isfinite(light))
        for rows in flawed:
            np.nan_to_num(light[rows], copy=False, posinf=brightest, neginf=0)
    return light.clip(-_LARGEST, _LARGEST, out=light)


def light_of_picture(
    pixels: np.ndarray, primaries: Primaries, gain_map: GainMap | None = None
) -> np.ndarray:
    """From (H, W, 3) codes under sRGB's curve."""
    table = srgb_to_linear(np.linspace(0, 1, np.iinfo(pixels.dtype).max + 1, dtype=np.float32))
    light = np.empty(pixels.shape, np.float32)
    for rows in strips(light):
        part = table.take(pixels[rows])
        light[rows] = gain_map.apply(part, primaries, rows.start, len(light)) if gain_map else part
    return light


def convert(light: np.ndarray, source: Primaries, target: Primaries) -> np.ndarray:
    """Changes the primaries in place, and clips the colours that lie outside the new ones."""
    for rows in strips(light):
        light[rows] = np.maximum(converted(light[rows], source, target), 0)
    return light


def _brightest(light: np.ndarray) -> np.ndarray:
    return functools.reduce(np.maximum, np.split(light, 3, axis=-1))


def _dimming(light: np.ndarray, peak: float, ceiling: float) -> np.ndarray:
    """(..., 1) factors that bring `peak` down to `ceiling`, and leave its lower half alone.

    The shoulder is Reinhard's curve with a white point. All channels share it, which keeps hues.
    """
    knee = ceiling / 2
    top = np.maximum(_brightest(light), knee)
    over, white = top / knee - 1, max(peak / knee - 1, 1)
    return knee * (1 + over / (1 + over) * (1 + over / white / white)) / top


def roll_off(light: np.ndarray, ceiling: float) -> None:
    """Dims the highlights in place, as far as is needed for none to pass the ceiling."""
    peak = float(light.max())
    for rows in strips(light):
        light[rows] *= _dimming(light[rows], peak, ceiling)


def set_strength(light: np.ndarray, strength: float) -> None:
    """Multiplies, in place, the stops by which the light lies above its ordinary picture."""
    peak = float(light.max())
    for rows in strips(light):
        light[rows] *= np.maximum(_dimming(light[rows], peak, 1), 1e-9) ** (1 - strength)


def split(light: np.ndarray, source: Primaries) -> tuple[np.ndarray, Primaries, GainMap]:
    """An ordinary uint8 picture, its primaries, and the map that raises it to the light again.

    The light is overwritten.
    """
    samples = light[:: -(-len(light) // _SAMPLES_A_SIDE), :: -(-light.shape[1] // _SAMPLES_A_SIDE)]
    primaries = narrowest(samples, source, (BT709, DISPLAY_P3, BT2020))
    peak = float(convert(light, source, primaries).max())
    pixels, stops = np.empty(light.shape, np.uint8), np.empty((*light.shape[:2], 1), np.uint16)
    most_stops = math.log2(max(peak, 2))
    for rows in strips(light):
        dimming = _dimming(light[rows], peak, 1)
        pixels[rows] = with_depth(linear_to_srgb(light[rows] * dimming), np.uint8)
        stops[rows] = with_depth(-np.log2(dimming) / most_stops, np.uint16)
    return pixels, primaries, GainMap.from_stops(stops, most_stops / 65535)
