"""A JPEG file as its segments, so that metadata can change while the picture does not."""

import re
import struct
from typing import NamedTuple

APP0, APP1, APP2 = 0xE0, 0xE1, 0xE2
_START_OF_SCAN, _END_OF_IMAGE = 0xDA, 0xD9
# Compressed data escapes its own 0xFF bytes with a 0, and may hold restart markers.
_MARKER = re.compile(rb"\xff([^\x00\xd0-\xd8\xff])")


class Segment(NamedTuple):
    marker: int
    payload: bytes

    def encode(self) -> bytes:
        return struct.pack(">BBH", 0xFF, self.marker, len(self.payload) + 2) + self.payload


class Jpeg(NamedTuple):
    segments: list[Segment]
    """Everything before the first scan."""
    scans: bytes
    """The compressed picture, up to and with its end marker."""
    trailer: bytes = b""
    """Further images, such as a preview or a gain map."""

    def has_one_scan(self) -> bool:
        return self.scans.count(b"\xff\xda") == 1

    def encode(self) -> bytes:
        """The first image alone."""
        return b"".join([b"\xff\xd8", *(s.encode() for s in self.segments), self.scans])


def parse_jpeg(data: bytes) -> Jpeg:
    segments, position, first_scan = [], 0, 0
    while (found := _MARKER.search(data, position)) and found[1][0] != _END_OF_IMAGE:
        position = found.end() + int.from_bytes(data[found.end() : found.end() + 2], "big")
        if not first_scan and found[1][0] == _START_OF_SCAN:
            first_scan = found.start()
        elif not first_scan:
            segments.append(Segment(found[1][0], data[found.end() + 2 : position]))
    if not found:
        return Jpeg(segments, data[first_scan:] + b"\xff\xd9")
    return Jpeg(segments, data[first_scan : found.end()], data[found.end() :])
