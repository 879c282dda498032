"""ICC profiles, and conversions between the colour spaces of ordinary pictures.

Little CMS does the work, and is loaded only for a picture that is not plain sRGB.
"""

import functools
import re
import struct
from typing import Any

import numpy as np

from gunet_jax.errors import InputError
from gunet_jax.media.color import primaries
from gunet_jax.media.color.primaries import ADOBE_RGB, BT709, BT2020, DISPLAY_P3, Primaries
from gunet_jax.media.color.spaces import HDR_TRANSFERS, SRGB, ColorSpace, from_code_points
from gunet_jax.media.files import decoding
from gunet_jax.ops.color import linear_to_srgb, srgb_to_linear
from gunet_jax.ops.depth import with_depth

_CHANNELS = {b"GRAY": 1, b"RGB ": 3, b"CMYK": 4}
_LAYOUTS: dict[int, Any] = {1: "gray", 3: "rgb", 4: "cmyk"}
_WORKING_PRIMARIES = (BT709, DISPLAY_P3, ADOBE_RGB, BT2020)
_TAG_TABLE = 132


def profile_channels(profile: bytes) -> int:
    """How many channels a profile describes; 0 if it is missing or of no use for a photo."""
    return _CHANNELS.get(profile[16:20], 0)


@functools.lru_cache(32)
def profile_of(space: ColorSpace, channels: int = 3) -> bytes:
    """The space's own profile, or one that is made to describe it."""
    if space.profile:
        return space.profile
    import imagecodecs

    if space == SRGB and channels == 3:
        return imagecodecs.cms_profile("srgb")
    xy, curve = space.primaries, srgb_to_linear(np.linspace(0, 1, 1024))
    corners = [value for i in (0, 2, 4) for value in (*xy[i : i + 2], 1)]
    return imagecodecs.cms_profile(
        _LAYOUTS[channels],
        whitepoint=[*xy[6:], 1],
        primaries=corners if channels == 3 else None,
        transferfunction=with_depth(curve, np.uint16) if space.curve == "sRGB" else None,
        gamma=None if space.curve == "sRGB" else float(space.curve),
    )


def _transform(
    codes: np.ndarray, source: ColorSpace, target: ColorSpace, dtype: np.dtype | type
) -> np.ndarray:
    import imagecodecs

    channels = codes.shape[-1]
    return imagecodecs.cms_transform(
        np.ascontiguousarray(codes[..., 0] if channels == 1 else codes),
        profile_of(source, channels),
        profile_of(target),
        colorspace=_LAYOUTS[channels],
        outcolorspace="rgb",
        outdtype=dtype,
        intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
        flags=imagecodecs.CMS.FLAGS.BLACKPOINTCOMPENSATION,
    )


def _light_of(codes: np.ndarray, space: ColorSpace) -> np.ndarray:
    """Measures the BT.2020 light of (N, channels) codes."""
    return _transform(codes[None], space, ColorSpace(BT2020, 1.0), np.float32)[0]


def _tags(profile: bytes) -> dict[bytes, bytes]:
    count = min(int.from_bytes(profile[128:_TAG_TABLE]), (len(profile) - _TAG_TABLE) // 12, 100)
    entries = struct.iter_unpack(">4sII", profile[_TAG_TABLE : _TAG_TABLE + 12 * max(count, 0)])
    return {name: profile[start : start + size] for name, start, size in entries}


def from_profile(profile: bytes | None, channels: int = 3) -> ColorSpace | None:
    """None if the profile is missing, damaged or for other channels: viewers then ignore it."""
    if not profile or profile_channels(profile) not in (channels, max(channels, 3)):
        return None
    # A profile's curves end at SDR white, so it declares HDR by a tag or, before 2022, by its name.
    tags = _tags(profile)
    points = tags.get(b"cicp", b"")[8:10]
    if channels < 4 and len(points) == 2 and points[1] in HDR_TRANSFERS:
        return from_code_points(*points)
    name = tags.get(b"desc", b"").replace(b"\0", b"")
    if channels < 4 and (found := re.search(rb"(?<![A-Za-z])(PQ|HLG)(?![A-Za-z0-9])", name)):
        return ColorSpace(DISPLAY_P3 if b"P3" in name else BT2020, found[1].decode())
    space = ColorSpace(profile=profile)
    try:
        with decoding():
            _light_of(np.zeros((1, profile_channels(profile)), np.uint8), space)
    except InputError:
        return None
    return space


@functools.lru_cache(32)
def _study(
    space: ColorSpace, channels: int, dtype: np.dtype
) -> tuple[Primaries, np.ndarray | None]:
    """The working primaries and, if they are the space's own, each code under sRGB's curve."""
    white = np.iinfo(dtype).max
    greys = np.arange(white + 1, dtype=dtype)[:, None].repeat(channels, axis=1)
    curve = _light_of(greys, space)[:, 1]
    probe = (white // 5 * np.indices((6,) * channels).reshape(channels, -1).T).astype(dtype)
    light = _light_of(probe, space)
    working = primaries.narrowest(light, BT2020, _WORKING_PRIMARIES)
    if not np.allclose(primaries.converted(light, BT2020, working), curve[probe], atol=3e-3):
        return working, None
    return working, with_depth(linear_to_srgb(curve), dtype)


def working_primaries(space: ColorSpace) -> Primaries:
    """The narrowest of the common sets of primaries that holds all of the space's colours."""
    if not space.profile:
        return space.primaries
    return _study(space, profile_channels(space.profile), np.dtype(np.uint8))[0]


def to_working_space(codes: np.ndarray, space: ColorSpace) -> tuple[np.ndarray, ColorSpace]:
    """(H, W, 1 or 3) -> (H, W, 3) with sRGB's curve, in primaries that clip none of its colours.

    The space that is returned has the photo's own profile if the codes needed no change.
    """
    channels = codes.shape[-1]
    if space != SRGB:
        working, table = _study(space, channels, codes.dtype)
        if table is None:
            return _transform(codes, space, ColorSpace(working), codes.dtype), ColorSpace(working)
        # Most profiles have sRGB's curve in some approximation, which is not worth a pass.
        same = np.abs(table - np.arange(len(table))).max() <= len(table) // 256
        codes = codes if same else table[codes]
        space = ColorSpace(working, profile=space.profile if same and channels == 3 else b"")
    return codes if channels == 3 else codes.repeat(3, axis=-1), space


def convert(codes: np.ndarray, source: ColorSpace, target: ColorSpace) -> np.ndarray:
    """(H, W, 1 or 3) -> (H, W, 3) of the same type. Colours outside the target are clipped."""
    if source == target and codes.shape[-1] == 3:
        return codes
    if target == ColorSpace(working_primaries(source)) and target.primaries in _WORKING_PRIMARIES:
        return to_working_space(codes, source)[0]
    return _transform(codes, source, target, codes.dtype)


def ink_space(profile: bytes | None) -> ColorSpace:
    """The space of what `from_ink` returns. Printed cyan and yellow lie well outside sRGB."""
    return ColorSpace(DISPLAY_P3) if from_profile(profile, 4) else SRGB


def from_ink(cmyk: np.ndarray, profile: bytes | None) -> np.ndarray:
    """(H, W, 4) -> (H, W, 3). Without a profile each ink just absorbs its share, as in viewers."""
    if space := from_profile(profile, 4):
        return _transform(cmyk, space, ink_space(profile), cmyk.dtype)
    white = np.iinfo(cmyk.dtype).max
    left = (white - cmyk[..., :3]).astype(np.uint32) * (white - cmyk[..., 3:])
    return ((left + white // 2) // white).astype(cmyk.dtype)
