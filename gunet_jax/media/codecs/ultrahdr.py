"""JPEG files, in which a second image after the first may say how much each pixel rises.

Android reads the XMP description of such a gain map, and Apple the ISO 21496-1 one.
"""

import functools
import struct
from collections.abc import Iterator
from xml.etree.ElementTree import SubElement

import numpy as np

from gunet_jax.media.codecs import jpeg as jpegs
from gunet_jax.media.codecs.jpeg import APP2, XMP, XMP_EXTENSION, Jpeg, Segment, parse_jpeg
from gunet_jax.media.color import profiles
from gunet_jax.media.color.spaces import ColorSpace
from gunet_jax.media.container import Container
from gunet_jax.media.gain_map import GainMap
from gunet_jax.media.metadata import exif, gain_maps, ifd
from gunet_jax.media.metadata import xmp as xmps
from gunet_jax.ops.depth import with_depth

LONGEST_SIDE = 8192
"""The most that libultrahdr decodes, unless it is built otherwise."""

_ISO = b"urn:iso:std:iso:ts:21496:-1\0"
_MPF = b"MPF\0"
_MOST_IMAGES = 16
# Apple's HDR tone curves are for its own map, which is not carried over as it is.
_REPLACED = (XMP, XMP_EXTENSION, _ISO, _MPF, b"AROT\0")


def _later_images(jpeg: Jpeg) -> Iterator[Jpeg]:
    """Walks the file rather than its index, which editors leave out of date."""
    for _ in range(_MOST_IMAGES):
        if (start := jpeg.trailer.find(b"\xff\xd8\xff")) < 0:
            return
        jpeg = parse_jpeg(jpeg.trailer[start:])
        yield jpeg._replace(trailer=b"")


def _read_gain_map(image: Jpeg, base: Jpeg) -> GainMap:
    space = jpegs.color_space(image)
    iso, packet = b"".join(image.payloads(_ISO)[:1]), image.xmp()
    gain_map = gain_maps.as_described(
        jpegs.decode(image),
        iso=iso,
        packet=packet,
        exif=base.exif(),
        primaries=space and profiles.working_primaries(space),
    )
    unchanged = gain_map.codes.dtype == np.uint8
    usable = gain_map.codes.shape[-1] == 1 or image.is_plain_color()
    return gain_map._replace(jpeg=image) if unchanged and usable else gain_map


def _shape(jpeg: Jpeg) -> tuple | None:
    return (frame := jpeg.frame()) and (frame.height, frame.width, len(frame.names))


def read(data: bytes) -> Container:
    base = parse_jpeg(data)
    later = list(_later_images(base))
    maps = [x for x in later if x.payloads(_ISO) or gain_maps.describes_gain_map(x.xmp())]
    base = base._replace(trailer=b"")
    return Container(
        functools.partial(jpegs.decode, base),
        jpegs.color_space(base),
        base.exif(),
        base.xmp(),
        several=any(_shape(x) == _shape(base) and x not in maps for x in later),
        gain_map=functools.partial(_read_gain_map, maps[0], base) if maps else None,
        jpeg=base if base.is_plain_color() else None,
    )


def _gain_map_image(gain_map: GainMap, orientation: int) -> bytes:
    codes, coding, image = gain_map
    if codes.shape[-1] == 1 and any(len(set(values)) > 1 for values in coding[:5]):
        # With a grey map, libultrahdr would give every channel the first one's values.
        codes, image = codes.repeat(3, axis=-1), None
    if not image:
        codes = exif.as_stored(with_depth(codes, np.uint8), orientation)
        image = jpegs.compress(codes, quality=92, subsampling=0)
    segments = jpegs.xmp_segments(gain_maps.to_xmp(coding))
    segments.append(Segment(APP2, _ISO + gain_maps.to_iso(coding)))
    if coding.primaries:
        segments += jpegs.profile_segments(profiles.profile_of(ColorSpace(coding.primaries)))
    return image.with_segments(segments, without=(*_REPLACED, jpegs.ICC)).encode()


def _with_directory(packet: bytes, gain_map_size: int) -> bytes:
    root, listing = xmps.document(packet)
    names = {
        "xmlns:hdrgm": xmps.GAIN_MAP,
        "xmlns:Container": xmps.CONTAINER,
        "xmlns:Item": xmps.ITEM,
    }
    description = xmps.describe(listing, {**names, "hdrgm:Version": "1.0"})
    items = (
        {"Item:Semantic": "Primary"},
        {"Item:Semantic": "GainMap", "Item:Length": str(gain_map_size)},
    )
    for place, item in zip(
        xmps.add_sequence(description, "Container:Directory", 2), items, strict=True
    ):
        place.set("rdf:parseType", "Resource")
        SubElement(place, "Container:Item", {"Item:Mime": "image/jpeg", **item})
    return xmps.encode(root)


def _picture_index(base_size: int, gain_map_size: int, gain_map_offset: int) -> Segment:
    """The Multi-Picture Format's version, number of images, and an entry for each."""
    images = struct.pack(">8I", 0x030000, base_size, 0, 0, 0, gain_map_size, gain_map_offset, 0)
    entries = {
        0xB000: ifd.entry(ifd.UNDEFINED, b"0100"),
        0xB001: ifd.entry(ifd.LONG, 2),
        0xB002: ifd.entry(ifd.UNDEFINED, images),
    }
    return Segment(APP2, _MPF + ifd.encode_directory(ifd.Directory(entries, {}), ">"))


def encode(base: Jpeg, gain_map: GainMap, *, xmp: bytes, orientation: int = 1) -> list[bytes]:
    """Joins a base that is stored in `orientation` and an upright map. `xmp` replaces its own."""
    second = _gain_map_image(gain_map, orientation)
    blank = _picture_index(0, 0, 0)
    added = jpegs.xmp_segments(_with_directory(xmp, len(second)))
    added += [Segment(APP2, _ISO + bytes(4)), blank]
    first = base.with_segments(added, without=_REPLACED).encode()
    # Offsets count from the index's TIFF header, which follows its marker, length and name.
    start = first.index(blank.encode())
    index = _picture_index(len(first), len(second), len(first) - start - 4 - len(_MPF)).encode()
    return [first[:start], index, first[start + len(index) :], second]


def remarks(height: int, width: int, xmp: bytes) -> list[str]:
    """What the user should know about a file that `encode` makes."""
    found = []
    if max(height, width) > LONGEST_SIDE:
        found.append(
            f"{width}x{height} is past the {LONGEST_SIDE} pixels a side that libultrahdr decodes,"
            " so some viewers will show the Ultra HDR file without its HDR"
        )
    if xmp and xmps.parse(xmp) is None:
        found.append("its XMP is malformed, and was left out so that viewers find the gain map")
    return found
