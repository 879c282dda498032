"""Gain maps, which say how many stops each pixel of an ordinary picture rises on an HDR screen.

All kinds are held in the terms of ISO 21496-1, which are those of Ultra HDR too.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gunet_jax.media.color.primaries import Primaries, converted
from gunet_jax.ops.depth import with_depth

if TYPE_CHECKING:
    from gunet_jax.media.codecs.jpeg import Jpeg

_LEAST_CAPACITY = 0.001  # Decoders refuse a capacity of nothing, by which they would divide.


class Coding(NamedTuple):
    """HDR = (SDR + sdr_offset) 2^stops - hdr_offset, where stops run from `low` to `high`.

    The first five fields have one value, or one for each channel.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    gamma: tuple[float, ...]
    sdr_offset: tuple[float, ...]
    hdr_offset: tuple[float, ...]
    capacity: tuple[float, float]
    """The headrooms of a screen, in stops, at which the map starts to apply and applies fully."""
    primaries: Primaries | None = None
    """Those in which the map applies, if they are not the picture's."""

    @classmethod
    def up_to(cls, stops: float) -> "Coding":
        """Screens scale a map by their headroom over its capacity, so that is its own maximum."""
        stops = max(stops, _LEAST_CAPACITY)
        return cls((0,), (stops,), (1,), (0,), (0,), (0, stops))

    def weighted(self, weight: float) -> "Coding":
        """Multiplies the stops."""
        low, high, (start, full) = (
            tuple(weight * value for value in values)
            for values in (self.low, self.high, self.capacity)
        )
        return self._replace(
            low=low, high=high, capacity=(start, max(full, start + _LEAST_CAPACITY))
        )


def _interpolate(image: np.ndarray, positions: np.ndarray, axis: int) -> np.ndarray:
    positions = positions.clip(0, image.shape[axis] - 1)
    before = positions.astype(int)
    share = np.expand_dims(positions - before, (1 - axis, 2)).astype(np.float32)
    first = image.take(before, axis).astype(np.float32, copy=False)
    if not share.any():
        return first
    return first + share * (image.take(before + 1, axis, mode="clip") - first)


class GainMap(NamedTuple):
    codes: np.ndarray
    """(h, w, 1 or 3) uint8 or uint16, of any size; it is stretched over the picture."""
    coding: Coding
    jpeg: "Jpeg | None" = None
    """The codes as their file held them, so that they need not be compressed twice."""

    @classmethod
    def from_stops(cls, stops: np.ndarray, unit: float) -> "GainMap":
        """From (H, W, 1) uint16, which counts the rise in steps of `unit` stops."""
        top = max(int(stops.max()), 1)
        table = with_depth(np.arange(top + 1) / top, np.uint8)
        return cls(table[stops], Coding.up_to(top * unit))

    @classmethod
    def from_apple(cls, codes: np.ndarray, headroom: float) -> "GainMap":
        """Apple's map is a share of the headroom, in light, under the curve of BT.709."""
        signal = np.linspace(0, 1, np.iinfo(codes.dtype).max + 1)
        share = np.where(signal < 0.081, signal / 4.5, ((signal + 0.099) / 1.099) ** (1 / 0.45))
        coding = Coding.up_to(math.log2(headroom))
        table = with_depth(np.log2(1 + (headroom - 1) * share) / coding.high[0], np.uint16)
        return cls(table[codes[..., :1]], coding)

    def apply(self, light: np.ndarray, primaries: Primaries, top: int, height: int) -> np.ndarray:
        """Raises the float32 light of some rows, from `top` on, of a picture of `height` rows."""
        rows = (top + np.arange(len(light)) + 0.5) * len(self.codes) / height - 0.5
        columns = (np.arange(light.shape[1]) + 0.5) * self.codes.shape[1] / light.shape[1] - 0.5
        share = _interpolate(_interpolate(self.codes, rows, 0), columns, 1)
        share /= np.iinfo(self.codes.dtype).max
        low, high, gamma, sdr_offset, hdr_offset = (
            np.array(x, np.float32)[None, None] for x in self.coding[:5]
        )
        gain = np.exp2(low + (high - low) * (share if np.all(gamma == 1) else share ** (1 / gamma)))
        own = self.coding.primaries or primaries
        raised = (converted(light, primaries, own) + sdr_offset) * gain - hdr_offset
        return converted(raised, own, primaries)
