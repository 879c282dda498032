"""Colour spaces as files declare them, and the curves of HDR signals."""

from typing import NamedTuple

import numpy as np

from gunet_jax.media.color.primaries import BT709, BT2020, DISPLAY_P3, Primaries, to_xyz

SDR_WHITE_NITS = 203.0
"""Where ITU-R BT.2408 puts the white of an ordinary picture in an HDR signal."""

# The code points of ITU-T H.273, which AVIF, HEIC, PNG, ICC profiles and video share.
BT2020_CODE, PQ_CODE = 9, 16
HDR_TRANSFERS = {PQ_CODE: "PQ", 18: "HLG"}
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}
_SMPTE_C = (0.63, 0.34, 0.31, 0.595, 0.155, 0.07, *BT709[6:])
_PRIMARIES = {
    4: (0.67, 0.33, 0.21, 0.71, 0.14, 0.08, 0.31, 0.316),
    5: (0.64, 0.33, 0.29, 0.6, 0.15, 0.06, *BT709[6:]),
    6: _SMPTE_C,
    7: _SMPTE_C,
    BT2020_CODE: BT2020,
    11: (*DISPLAY_P3[:6], 0.314, 0.351),
    12: DISPLAY_P3,
    22: (0.63, 0.34, 0.295, 0.605, 0.155, 0.077, *BT709[6:]),
}


class ColorSpace(NamedTuple):
    primaries: Primaries = BT709
    curve: str | float = "sRGB"
    """A gamma, or one of "sRGB", "PQ", "HLG" and, for floats that are light itself, "linear"."""
    profile: bytes = b""
    """An ICC profile, which overrides the other two."""

    @property
    def is_hdr(self) -> bool:
        return self.curve in ("PQ", "HLG", "linear")


SRGB = ColorSpace()


def from_code_points(primaries: int, transfer: int) -> ColorSpace:
    """Viewers show a still that has a video camera's curve, such as BT.709's, as sRGB."""
    curve = HDR_TRANSFERS.get(transfer) or _GAMMAS.get(transfer) or "sRGB"
    usual = BT2020 if transfer in HDR_TRANSFERS and primaries != 1 else BT709
    return ColorSpace(_PRIMARIES.get(primaries, usual), curve)


def signal_to_light(signal: np.ndarray, space: ColorSpace) -> np.ndarray:
    """Decodes (..., 3) float32 PQ or HLG in [0, 1] by ITU-R BT.2100; 1.0 becomes SDR white."""
    if space.curve == "PQ":
        raised = signal ** (32 / 2523)
        ratio = np.maximum(4096 * raised - 3424, 0) / (77216 - 76544 * raised)
        return 10000 / SDR_WHITE_NITS * ratio ** (16384 / 2610)
    logarithmic = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, logarithmic)
    # HLG describes the scene. The reference screen of 1000 cd/m^2 shows it with a gamma of 1.2.
    luminance = scene @ to_xyz(space.primaries)[1:2].T.astype(np.float32)
    return 1000 / SDR_WHITE_NITS * scene * np.maximum(luminance, 0) ** 0.2
