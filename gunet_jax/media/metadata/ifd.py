"""TIFF's image file directories, of which EXIF is made too.

Pillow's reader and writer guess each tag's type anew, turn text that is not ASCII into question
marks, and stop at the first odd tag. These keep every entry as it is, and pass over broken ones.
"""

import struct
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

BYTE, TEXT, SHORT, LONG, UNDEFINED = 1, 2, 3, 4, 7
EXIF, GPS, INTEROPERABILITY = 0x8769, 0x8825, 0xA005

_RATIONALS = (5, 10)
_DTYPES = {1: "u1", 2: "u1", 3: "u2", 4: "u4", 5: "u4", 6: "i1", 7: "u1", 8: "i2", 9: "i4"}
_DTYPES |= {10: "i4", 11: "f4", 12: "f8", 13: "u4", 16: "u8", 18: "u8", 129: "u1"}
_CHILDREN = {0: (EXIF, GPS), EXIF: (INTEROPERABILITY,)}


class Entry(NamedTuple):
    kind: int
    values: np.ndarray
    """A rational takes two. If the file was read from a bytearray, writing here changes it."""


class Directory(NamedTuple):
    entries: dict[int, Entry]
    children: dict[int, "Directory"]
    link: np.ndarray = np.zeros(0, np.uint32)
    """The offset of the next directory, if there is one."""

    def child(self, tag: int) -> "Directory":
        return self.children.get(tag) or Directory({}, {})

    def numbers(self, tag: int) -> list[float]:
        kind, values = self.entries.get(tag) or entry(BYTE, [])
        if kind in _RATIONALS:
            return [a / b for a, b in values.reshape(-1, 2).tolist() if b]
        return values[np.isfinite(values)].tolist()

    def integer(self, tag: int, default: int = 0) -> int:
        return int(next(iter(self.numbers(tag)), default))

    def blob(self, tag: int) -> bytes:
        return self.entries[tag].values.tobytes() if tag in self.entries else b""


def entry(kind: int, values: ArrayLike | bytes) -> Entry:
    if isinstance(values, bytes):
        return Entry(kind, np.frombuffer(values, np.uint8))
    return Entry(kind, np.array(values, _DTYPES[kind], ndmin=1))


def byte_order(data: bytes | bytearray) -> str:
    return "<" if data[:2] == b"II" else ">"


def first_link(data: bytes | bytearray) -> np.ndarray:
    """The header's offset of the first directory, which BigTIFF widens to 8 bytes."""
    size = 8 if b"+" in data[2:4] else 4
    valid = data[:2] in (b"II", b"MM") and len(data) >= 2 * size
    return np.frombuffer(data if valid else bytes(16), f"{byte_order(data)}u{size}", 1, size)


def read_directory(data: bytes | bytearray, start: int | None = None, role: int = 0) -> Directory:
    """Reads the directory at `start`, by default the first, with its EXIF and GPS directories."""
    link, order = first_link(data), byte_order(data)
    start, word = int(link[0]) if start is None else start, link.itemsize
    counter, layout = (order + code for code in (("H", "HHII") if word == 4 else ("Q", "HHQQ")))
    first, size = start + struct.calcsize(counter), struct.calcsize(layout)
    if start < 8 or first > len(data):
        return Directory({}, {})
    end = min(first + size * struct.unpack_from(counter, data, start)[0], len(data))
    entries, room = {}, len(data)
    for at in range(first, end - size + 1, size):
        tag, kind, count, offset = struct.unpack_from(layout, data, at)
        dtype = np.dtype(order + _DTYPES.get(kind, "u1"))
        count *= 2 if kind in _RATIONALS else 1
        length = count * dtype.itemsize
        offset = offset if length > word else at + size - word
        # Entries that share their bytes could otherwise describe far more than the file holds.
        if kind in _DTYPES and offset + length <= len(data) and length <= room:
            entries[tag] = Entry(kind, np.frombuffer(data, dtype, count, offset))
            room -= length
    links = np.frombuffer(data, link.dtype, int(end + word <= len(data)), end)
    directory = Directory(entries, {}, links)
    for tag in _CHILDREN.get(role, ()):
        if tag in entries:
            directory.children[tag] = read_directory(data, directory.integer(tag), tag)
            del entries[tag]
    return directory


def _encode(directory: Directory, order: str, start: int) -> bytes:
    fields: Mapping[int, Entry | Directory] = {**directory.entries, **directory.children}
    table, heap = struct.pack(order + "H", len(fields)), b""
    for tag, field in sorted(fields.items()):
        offset = start + 6 + 12 * len(fields) + len(heap)
        if isinstance(field, Directory):
            kind, count, value = LONG, 1, _encode(field, order, offset)
        else:
            kind, count = field.kind, len(field.values) // (2 if field.kind in _RATIONALS else 1)
            value = field.values.astype(order + _DTYPES[kind]).tobytes()
        if len(value) > 4:
            heap += value + bytes(len(value) % 2)
            value = struct.pack(order + "I", offset)
        table += struct.pack(order + "HHI4s", tag, kind, count, value)
    return table + bytes(4) + heap


def encode_directory(directory: Directory, order: str) -> bytes:
    """A TIFF header, followed by one directory and all that it points to."""
    header = (b"II" if order == "<" else b"MM") + struct.pack(order + "HI", 42, 8)
    return header + _encode(directory, order, len(header))
