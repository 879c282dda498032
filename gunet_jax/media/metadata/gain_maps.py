"""The three ways in which files describe a gain map: ISO 21496-1, Adobe's XMP, and Apple's."""

import struct

import numpy as np

from gunet_jax.errors import InputError
from gunet_jax.media.color.primaries import Primaries
from gunet_jax.media.gain_map import Coding, GainMap
from gunet_jax.media.metadata import ifd, xmp
from gunet_jax.media.metadata.exif import MAKER_NOTE

_THREE_CHANNELS, _IN_BASE_PRIMARIES, _COMMON_DENOMINATOR = 0x80, 0x40, 0x08
_DENOMINATOR = 10**6
_MOST_STOPS = 40
# The fields of a `Coding` that have channels, and their defaults.
_XMP_FIELDS = {
    "GainMapMin": 0,
    "GainMapMax": 0,
    "Gamma": 1,
    "OffsetSDR": 1 / 64,
    "OffsetHDR": 1 / 64,
}
_APPLE = "http://ns.apple.com/HDRGainMap/1.0/"
_MALFORMED = "its description is malformed"


def _checked(coding: Coding) -> Coding:
    values = [value for field in coding[:6] for value in field]
    if any(len(field) not in (1, 3) for field in coding[:5]) or min(coding.gamma) < 0.01:
        raise InputError(_MALFORMED)
    if not all(abs(value) <= _MOST_STOPS for value in values) or min(coding.capacity) < 0:
        raise InputError(_MALFORMED)
    if coding.capacity[0] > coding.capacity[1]:
        raise InputError("it leads down from HDR, though the picture is not marked as HDR")
    return coding


def _from_iso(block: bytes, other_primaries: Primaries | None) -> Coding:
    if len(block) < 5 or any(block[:2]):
        raise InputError("its description is of an unknown version")
    flags, count = block[4], 17 if block[4] & _THREE_CHANNELS else 7
    words = np.frombuffer(block, ">u4", (len(block) - 5) // 4, 5)
    # Drafts of the standard, which phones have followed, could share one denominator.
    if flags & _COMMON_DENOMINATOR:
        above, below = words[1 : count + 1], words[:1].repeat(count)
    else:
        above, below = words[: 2 * count : 2], words[1 : 2 * count : 2]
    if min(len(above), len(below)) < count or not below.all():
        raise InputError(_MALFORMED)
    values = above.astype(np.int32) / below
    values[:2], values[4::5] = (above / below)[:2], (above / below)[4::5]  # These have no sign.
    low, high, gamma, sdr, hdr = map(tuple, values[2:].reshape(-1, 5).T.tolist())
    primaries = None if flags & _IN_BASE_PRIMARIES else other_primaries
    return _checked(Coding(low, high, gamma, sdr, hdr, tuple(values[:2].tolist()), primaries))


def _numbers(fields: dict[str, list[str]], name: str, default: float) -> tuple[float, ...]:
    try:
        return tuple(float(text) for text in fields.get(name, [str(default)]))
    except ValueError:
        raise InputError(_MALFORMED) from None


def _from_xmp(fields: dict[str, list[str]]) -> Coding:
    low, high, gamma, sdr, hdr = (_numbers(fields, *field) for field in _XMP_FIELDS.items())
    start = _numbers(fields, "HDRCapacityMin", 0)[0]
    full = _numbers(fields, "HDRCapacityMax", max(high))[0]
    backward = fields.get("BaseRenditionIsHDR", [""])[0].lower() == "true"
    return _checked(
        Coding(low, high, gamma, sdr, hdr, (full, start) if backward else (start, full))
    )


def _apple_headroom(fields: dict[str, list[str]], exif: bytes) -> float:
    """Newer files state it. For older ones, Apple publishes this function of two maker notes."""
    if "HDRGainMapHeadroom" in fields:
        headroom = _numbers(fields, "HDRGainMapHeadroom", 1)[0]
        if not 0 < headroom <= 2**_MOST_STOPS:
            raise InputError(_MALFORMED)
        return max(headroom, 1)
    note = ifd.read_directory(exif).child(ifd.EXIF).blob(MAKER_NOTE)
    # The note's directory starts at its 14th byte, and its offsets count from the first.
    tags = ifd.read_directory(b"MM\0*" + note[4:], 14)
    if not note.startswith(b"Apple") or not tags.numbers(33):
        raise InputError("the maker note that gives its headroom is missing")
    gain = max([0, *tags.numbers(48)])
    if tags.numbers(33)[0] < 1:
        stops = 1.8 - 20 * gain if gain <= 0.01 else 1.601 - 0.101 * gain
    else:
        stops = 3 - 70 * gain if gain <= 0.01 else 2.303 - 0.303 * gain
    return 2 ** max(stops, 0)


def describes_gain_map(packet: bytes) -> bool:
    return "GainMapMax" in xmp.properties(packet, xmp.GAIN_MAP) or bool(
        xmp.properties(packet, _APPLE)
    )


def as_described(
    codes: np.ndarray, *, iso: bytes, packet: bytes, exif: bytes, primaries: Primaries | None
) -> GainMap:
    """Reads a map by the first description that it has.

    Args:
        codes: the map's decoded image.
        iso: its ISO 21496-1 block, if any.
        packet: its XMP.
        exif: that of the picture.
        primaries: those that the file gives to the HDR rendition, if any.
    """
    codes = np.ascontiguousarray(codes[..., : 3 if codes.shape[-1] >= 3 else 1])
    if iso:
        return GainMap(codes, _from_iso(iso, primaries))
    if "GainMapMax" in (fields := xmp.properties(packet, xmp.GAIN_MAP)):
        return GainMap(codes, _from_xmp(fields))
    return GainMap.from_apple(codes, _apple_headroom(xmp.properties(packet, _APPLE), exif))


def to_iso(coding: Coding) -> bytes:
    channels = np.stack(np.broadcast_arrays(*coding[:5]), axis=1)
    flags = _THREE_CHANNELS * (len(channels) == 3) + _IN_BASE_PRIMARIES * (not coding.primaries)
    return struct.pack(">HHB", 0, 0, flags) + b"".join(
        struct.pack(">iI", round(value * _DENOMINATOR), _DENOMINATOR)
        for value in (*coding.capacity, *channels.flat)
    )


def to_xmp(coding: Coding) -> bytes:
    root, listing = xmp.document()
    description = xmp.describe(listing, {"xmlns:hdrgm": xmp.GAIN_MAP, "hdrgm:Version": "1.0"})
    names = (*_XMP_FIELDS, "HDRCapacityMin", "HDRCapacityMax")
    for name, values in zip(names, (*coding[:5], *zip(coding.capacity)), strict=True):
        if len(set(values)) == 1:
            description.set(f"hdrgm:{name}", f"{values[0]:.6f}")
            continue
        for i, item in enumerate(xmp.add_sequence(description, f"hdrgm:{name}", len(values))):
            item.text = f"{values[i]:.6f}"
    description.set("hdrgm:BaseRenditionIsHDR", "False")
    return xmp.encode(root)
