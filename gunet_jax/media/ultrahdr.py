"""Ultra HDR: an ordinary JPEG, followed by a second one that says how much each pixel rises.

Android reads the XMP description of the gain map, and Apple the ISO 21496-1 one.
"""

import re
import struct
from pathlib import Path

import imagecodecs
import numpy as np

from gunet_jax.errors import InputError
from gunet_jax.media.files import blaming, write_bytes
from gunet_jax.media.jpeg import APP0, APP1, APP2, Jpeg, Segment, parse_jpeg
from gunet_jax.media.photo import Photo, as_stored, encode_jpeg

_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_ISO = b"urn:iso:std:iso:ts:21496:-1\0"
_MPF = b"MPF\0"
_LARGEST_PAYLOAD = 65533
_EMPTY_XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    b'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"></rdf:RDF></x:xmpmeta>'
)
_DESCRIPTION = (
    '<rdf:Description rdf:about="" xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/"'
    ' hdrgm:Version="1.0"'
)
# What an earlier XMP packet said about images after the first, which are not carried over.
_STALE_XMP = re.compile(
    rb"<(\w*Container\w*):Directory>.*?</\1:Directory>"
    rb"|<(hdrgm:\w+)>.*?</\2>"
    rb"|\s(hdrgm:\w+|G?Camera:(MotionPhoto|MicroVideo)\w*)=(\"[^\"]*\"|'[^']*')"
    rb"|\s+(?=<\?xpacket end)",
    re.DOTALL,
)


def _xmp_segment(packet: bytes, description: str) -> Segment:
    """Adds an rdf:Description to a packet, leaving the rest byte for byte."""
    packet = packet if b"</rdf:RDF>" in packet else _EMPTY_XMP
    before, end, after = _STALE_XMP.sub(b"", packet).rpartition(b"</rdf:RDF>")
    payload = _XMP + before + description.encode() + end + after
    if len(payload) > _LARGEST_PAYLOAD:
        raise InputError("the photo's XMP leaves no room to describe a gain map")
    return Segment(APP1, payload)


def _with_segments(jpeg: Jpeg, added: list[Segment]) -> Jpeg:
    """After JFIF and EXIF, which must come first."""
    leading = [s for s in jpeg.segments if s.marker == APP0 or s.payload.startswith(b"Exif\0")]
    rest = [
        s
        for s in jpeg.segments
        if s not in leading and not s.payload.startswith((_XMP, _ISO, _MPF))
    ]
    return Jpeg(leading + added + rest, jpeg.scans)


def _gain_map_image(codes: np.ndarray, stops: float) -> bytes:
    xmp = (
        f'{_DESCRIPTION} hdrgm:GainMapMin="0" hdrgm:GainMapMax="{stops:.6f}" hdrgm:Gamma="1"'
        ' hdrgm:OffsetSDR="0" hdrgm:OffsetHDR="0" hdrgm:HDRCapacityMin="0"'
        f' hdrgm:HDRCapacityMax="{stops:.6f}" hdrgm:BaseRenditionIsHDR="False"/>'
    )
    # Base and alternate headroom, least and greatest gain, gamma, base and alternate offset.
    values = (0, stops, 0, stops, 1, 0, 0)
    fractions = b"".join(struct.pack(">iI", round(value * 10**6), 10**6) for value in values)
    in_base_colour_space = 0x40
    iso = _ISO + struct.pack(">HHB", 0, 0, in_base_colour_space) + fractions
    jpeg = parse_jpeg(encode_jpeg(codes, quality=92))
    return _with_segments(jpeg, [_xmp_segment(b"", xmp), Segment(APP2, iso)]).encode()


def _picture_index(base_size: int, gain_map_size: int, gain_map_offset: int) -> Segment:
    """The Multi-Picture Format's index: a TIFF directory of three tags, then two entries."""
    directory = b"MM\0*" + struct.pack(">IH", 8, 3)
    directory += struct.pack(">HHI4s", 0xB000, 7, 4, b"0100")
    directory += struct.pack(">HHII", 0xB001, 4, 1, 2)
    directory += struct.pack(">HHIII", 0xB002, 7, 32, len(directory) + 16, 0)
    entries = struct.pack(">4I", 0x030000, base_size, 0, 0)
    entries += struct.pack(">4I", 0, gain_map_size, gain_map_offset, 0)
    return Segment(APP2, _MPF + directory + entries)


def _new_base(photo: Photo, orientation: int) -> Jpeg:
    pixels = as_stored(photo.pixels, orientation)
    if pixels.dtype != np.uint8:
        pixels = ((pixels.astype(np.uint32) + 128) // 257).astype(np.uint8)
    metadata = {
        "icc_profile": imagecodecs.cms_profile("srgb"),
        "exif": photo.exif and b"Exif\0\0" + photo.exif,
    }
    return parse_jpeg(encode_jpeg(pixels, quality=95, subsampling=0, **metadata))


def write_ultrahdr(path: Path, photo: Photo, codes: np.ndarray, *, stops: float) -> None:
    """Writes `photo` with a gain map, whose upright (H, W) uint8 `codes` span 0 to `stops`."""
    with blaming(path):
        # EXIF is kept as it is, so the pixels must be stored the way that it says.
        orientation = photo.orientation if photo.jpeg or photo.exif else 1
        base = photo.jpeg or _new_base(photo, orientation)
        gain_map = _gain_map_image(as_stored(codes, orientation), stops)
        item = (
            '<rdf:li rdf:parseType="Resource"><Container:Item Item:Mime="image/jpeg" {}/></rdf:li>'
        )
        xmp = _xmp_segment(
            photo.xmp,
            _DESCRIPTION + ' xmlns:Container="http://ns.google.com/photos/1.0/container/"'
            ' xmlns:Item="http://ns.google.com/photos/1.0/container/item/">'
            "<Container:Directory><rdf:Seq>"
            + item.format('Item:Semantic="Primary"')
            + item.format(f'Item:Semantic="GainMap" Item:Length="{len(gain_map)}"')
            + "</rdf:Seq></Container:Directory></rdf:Description>",
        )
    blank_index = _picture_index(0, 0, 0).encode()
    added = [xmp, Segment(APP2, _ISO + bytes(4)), _picture_index(0, 0, 0)]
    data = _with_segments(base, added).encode()
    # Offsets count from the index's TIFF header, which follows its marker, length and name.
    start = data.index(blank_index)
    index = _picture_index(len(data), len(gain_map), len(data) - start - 4 - len(_MPF))
    write_bytes(path, data[:start], index.encode(), data[start + len(blank_index) :], gain_map)
