"""Conversion of display-encoded pixels to sRGB."""

import imagecodecs
import numpy as np

from gunet_jax.media import primaries

_ICC_SPACES = {b"RGB ": ("rgb", 3), b"GRAY": ("gray", 1), b"CMYK": ("cmyk", 4)}
# The code points of ITU-T H.273, which AVIF, HEIC, PNG and video share.
_WIDE_PRIMARIES = {9: primaries.BT2020, 12: primaries.DISPLAY_P3}
HDR_TRANSFERS = {16: "PQ", 18: "HLG"}


def profile_for(primaries_code: int) -> bytes | None:
    """An ICC profile for wide primaries with sRGB's curve; None for ordinary ones."""
    if not (xy := _WIDE_PRIMARIES.get(primaries_code)):
        return None
    codes = np.linspace(0, 1, 1024)
    curve = np.where(codes <= 0.04045, codes / 12.92, ((codes + 0.055) / 1.055) ** 2.4)
    return imagecodecs.cms_profile(
        "rgb",
        whitepoint=[*xy[6:], 1],
        primaries=[value for i in (0, 2, 4) for value in (*xy[i : i + 2], 1)],
        transferfunction=np.round(65535 * curve).astype(np.uint16),
    )


def profile_channels(profile: bytes | None) -> int:
    """How many channels a profile describes; 0 if it is missing or of no use for a photo."""
    return _ICC_SPACES.get((profile or b"")[16:20], ("", 0))[1]


def to_srgb(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    """(H, W, 1, 3 or 4) -> (H, W, 3) of the same type. Colours outside sRGB are clipped."""
    if pixels.shape[-1] == 1 and profile_channels(profile) != 1:
        pixels = pixels.repeat(3, axis=-1)
    if not profile or profile_channels(profile) != pixels.shape[-1]:
        return pixels

    def convert(image: np.ndarray) -> np.ndarray:
        return imagecodecs.cms_transform(
            np.ascontiguousarray(image[..., 0] if image.shape[-1] == 1 else image),
            profile,
            imagecodecs.cms_profile("srgb"),
            colorspace=_ICC_SPACES[profile[16:20]][0],
            outcolorspace="rgb",
            outdtype=image.dtype,
            intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
            flags=imagecodecs.CMS.FLAGS.BLACKPOINTCOMPENSATION,
        )

    if pixels.shape[-1] == 3:
        # Most embedded profiles are sRGB under another name: those cost no time and no rounding.
        probe = (51 * np.indices((6, 6, 6), np.uint8)).reshape(3, 6, 36).transpose(1, 2, 0)
        if np.abs(convert(probe).astype(int) - probe).max() <= 1:
            return pixels
    return convert(pixels)
