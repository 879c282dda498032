"""A JPEG file as its segments, so that metadata can change while the picture does not."""

import hashlib
import io
import re
import struct
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from gunet_jax.errors import InputError
from gunet_jax.media.color import profiles
from gunet_jax.media.color.spaces import ColorSpace
from gunet_jax.media.files import check_size
from gunet_jax.media.metadata import exif as exifs
from gunet_jax.media.metadata import xmp as xmps

APP0, APP1, APP2, APP14 = 0xE0, 0xE1, 0xE2, 0xEE
ICC = b"ICC_PROFILE\0"
XMP, XMP_EXTENSION = b"http://ns.adobe.com/xap/1.0/\0", b"http://ns.adobe.com/xmp/extension/\0"

_START_OF_SCAN, _END_OF_IMAGE = 0xDA, 0xD9
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_HUFFMAN_FRAMES = (0xC0, 0xC1, 0xC2)
# Frame headers, the tables of coding and quantisation, the restart interval, and the two
# segments that say whether colours are stored as YCbCr.
_DECODED = {*_FRAMES, 0xC4, 0xCC, 0xDB, 0xDD, APP0, APP14}
# For each number of channels, Pillow's mode and the order of the file. Inks are stored inverted.
_MODES = {1: ("L", "L"), 3: ("RGB", "RGB"), 4: ("CMYK", "CMYK;I")}
# Compressed data escapes its own 0xFF bytes with a 0, and may hold restart markers.
_MARKER = re.compile(rb"\xff([^\x00\xd0-\xd8\xff])")
_LARGEST_PAYLOAD, _PIECE = 65533, 65000
_READ_AHEAD = 16
_MOST_PIXELS_PER_BYTE = 600
_XMP_NOTE = "http://ns.adobe.com/xmp/note/"


class Segment(NamedTuple):
    marker: int
    payload: bytes

    def encode(self) -> bytes:
        return struct.pack(">BBH", 0xFF, self.marker, len(self.payload) + 2) + self.payload


class Frame(NamedTuple):
    marker: int
    bits: int
    height: int
    width: int
    names: bytes
    sampling: bytes


class Jpeg(NamedTuple):
    segments: list[Segment]
    """Everything before the first scan."""
    scans: bytes
    """The compressed picture, up to and with its end marker."""
    trailer: bytes = b""
    """Further images, such as a preview or a gain map."""

    def encode(self) -> bytes:
        """The first image alone."""
        return b"".join([b"\xff\xd8", *(s.encode() for s in self.segments), self.scans])

    def payloads(self, name: bytes) -> list[bytes]:
        """What follows the name in each application segment that begins with it."""
        applications = (payload for marker, payload in self.segments if marker >= APP0)
        return [payload[len(name) :] for payload in applications if payload.startswith(name)]

    def with_segments(self, added: list[Segment], *, without: tuple[bytes, ...] = ()) -> "Jpeg":
        """Puts them after JFIF and EXIF, which must come first."""
        kept = [s for s in self.segments if s.marker < APP0 or not s.payload.startswith(without)]
        segments = sorted(
            added + kept, key=lambda s: (s.marker != APP0, not s.payload.startswith(exifs.PREFIX))
        )
        return Jpeg(segments, self.scans)

    def frame(self) -> Frame | None:
        marker, payload = next((s for s in self.segments if s.marker in _FRAMES), (0, b""))
        if len(payload) < 9:
            return None
        bits, height, width = struct.unpack_from(">BHH", payload)
        return Frame(marker, bits, height, width, payload[6::3], payload[7::3])

    def exif(self) -> bytes:
        return b"".join(self.payloads(exifs.PREFIX))

    def profile(self) -> bytes:
        """Each piece begins with its number and their count."""
        return b"".join(piece[2:] for piece in sorted(set(self.payloads(ICC))))

    def xmp(self) -> bytes:
        """All packets as one. Each piece of an extension has its digest, size and offset."""
        packet, *others = self.payloads(XMP) or [b""]
        if pieces := sorted(self.payloads(XMP_EXTENSION)):
            digest = xmps.properties(packet, _XMP_NOTE).get("HasExtendedXMP", [""])[0].encode()
            others.append(b"".join(piece[40:] for piece in pieces if piece[:32] == digest))
        for other in others[:8]:
            packet = xmps.merged(packet, other)
        return packet

    def is_plain_color(self) -> bool:
        """Whether it is Huffman-coded YCbCr in 4:4:4, 4:2:2 or 4:2:0, as all decoders take."""
        frame, adobe = self.frame(), self.payloads(b"Adobe")
        return (
            frame is not None
            and frame.marker in _HUFFMAN_FRAMES
            and frame.sampling in (b"\x11\x11\x11", b"\x21\x11\x11", b"\x22\x11\x11")
            and frame.names != b"RGB"
            and not any(payload[6:7] == b"\0" for payload in adobe)
        )


def parse_jpeg(data: bytes) -> Jpeg:
    segments, position, first_scan = [], 0, 0
    while (found := _MARKER.search(data, position)) and found[1][0] != _END_OF_IMAGE:
        position = found.end() + int.from_bytes(data[found.end() : found.end() + 2])
        if max(position, found.end() + 2) > len(data):
            # A segment that is cut short would swallow whatever is written after the image.
            data, found = data[: found.start()], None
            break
        if not first_scan and found[1][0] == _START_OF_SCAN:
            first_scan = found.start()
        elif not first_scan:
            segments.append(Segment(found[1][0], data[found.end() + 2 : position]))
    end = found.end() if found else len(data)
    scans = data[first_scan or end : end]
    return Jpeg(segments, scans if found else scans + b"\xff\xd9", data[end:])


def color_space(jpeg: Jpeg) -> ColorSpace | None:
    channels = len(frame.names) if (frame := jpeg.frame()) else 3
    if channels == 4:
        return profiles.ink_space(jpeg.profile())
    return profiles.from_profile(jpeg.profile(), channels)


def decode(jpeg: Jpeg) -> np.ndarray:
    """(H, W, 1 or 3) uint8, as stored."""
    if not (frame := jpeg.frame()):
        raise InputError("is truncated or damaged: the JPEG has no frame header")
    if frame.bits != 8:
        raise InputError(f"is a {frame.bits}-bit JPEG, which is not supported")
    check_size(frame.width, frame.height)
    if frame.width * frame.height > _MOST_PIXELS_PER_BYTE * len(jpeg.scans):
        raise InputError(f"is truncated: too little data for {frame.width}x{frame.height} pixels")
    if len(frame.names) not in _MODES:
        raise InputError(f"is a JPEG of {len(frame.names)} channels, which is not supported")
    # The decoder sees only what it depends on, so that malformed metadata cannot upset it.
    needed = [s for s in jpeg.segments if s.marker in _DECODED]
    data = Jpeg(needed, jpeg.scans).encode()
    if jpeg.scans.count(b"\xff\xda") == 1:
        # At the end marker libjpeg paints what is missing grey; without it, it reports the lack.
        data = data[:-2] + bytes(_READ_AHEAD)
    mode, layout = _MODES[len(frame.names)]
    try:
        # `Image.open` would apply Pillow's limit, which is below a 200-megapixel phone's photos.
        image = Image.frombytes(mode, (frame.width, frame.height), data, "jpeg", layout, "")
    except ValueError:
        raise InputError("is truncated or damaged: the JPEG's pixels cannot be decoded") from None
    codes = np.atleast_3d(np.asarray(image))
    return profiles.from_ink(codes, jpeg.profile()) if mode == "CMYK" else codes


def compress(codes: np.ndarray, **options: Any) -> Jpeg:
    """Takes (H, W, 1 or 3) uint8, and Pillow's options."""
    if max(codes.shape) > 65500:
        raise InputError("a JPEG cannot be more than 65,500 pixels a side")
    file = io.BytesIO()
    Image.fromarray(codes[..., 0] if codes.shape[-1] == 1 else codes).save(file, "JPEG", **options)
    return parse_jpeg(file.getvalue())


def exif_segments(exif: bytes) -> list[Segment]:
    exif = exifs.within(exif, _LARGEST_PAYLOAD - len(exifs.PREFIX))
    return [Segment(APP1, exifs.PREFIX + exif)] if exif else []


def profile_segments(profile: bytes) -> list[Segment]:
    starts = range(0, len(profile), _PIECE)
    if len(starts) > 255:
        raise InputError("the colour profile is too long for a JPEG")
    return [
        Segment(APP2, ICC + bytes([i + 1, len(starts)]) + profile[start : start + _PIECE])
        for i, start in enumerate(starts)
    ]


def xmp_segments(packet: bytes) -> list[Segment]:
    """What one segment cannot hold goes into the extension that part 3 of XMP defines."""
    if len(XMP + packet) <= _LARGEST_PAYLOAD:
        return [Segment(APP1, XMP + packet)] if packet else []
    root, extension = xmps.split(packet, _PIECE)
    digest = hashlib.md5(extension, usedforsecurity=False).hexdigest().upper()
    xmps.describe(root[0], {"xmlns:xmpNote": _XMP_NOTE, "xmpNote:HasExtendedXMP": digest})
    if len(first := XMP + xmps.encode(root)) > _LARGEST_PAYLOAD:
        raise InputError("the photo's XMP cannot be divided among the segments of a JPEG")
    header = XMP_EXTENSION + digest.encode() + struct.pack(">I", len(extension))
    return [Segment(APP1, first)] + [
        Segment(APP1, header + struct.pack(">I", start) + extension[start : start + _PIECE])
        for start in range(0, len(extension), _PIECE)
    ]


def new_jpeg(codes: np.ndarray, *, profile: bytes, exif: bytes, xmp: bytes) -> Jpeg:
    metadata = exif_segments(exif) + xmp_segments(xmp) + profile_segments(profile)
    return compress(codes, quality=95, subsampling=0).with_segments(metadata)
