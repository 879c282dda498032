"""PNG. libpng decodes the pixels; no binding gives all of the chunks that describe them."""

import contextlib
import functools
import struct
import zlib
from collections.abc import Iterator, Mapping

import imagecodecs
import numpy as np

from gunet_jax.errors import InputError
from gunet_jax.media.codecs.plain_png import SIGNATURE, chunk
from gunet_jax.media.color import primaries, profiles
from gunet_jax.media.color.spaces import (
    BT2020_CODE,
    PQ_CODE,
    SRGB,
    ColorSpace,
    from_code_points,
)
from gunet_jax.media.container import Container, full_range
from gunet_jax.media.files import check_size, decoding
from gunet_jax.media.metadata import exif as exifs

_HEADER_END = 33
_XMP = b"XML:com.adobe.xmp"
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_LONGEST_METADATA = 1 << 26
_MOST_PIXELS_PER_BYTE = 8400


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Each kind, with the whole of its chunk."""
    position = len(SIGNATURE)
    while position + 12 <= len(data):
        size, kind = struct.unpack_from(">I4s", data, position)
        if kind == b"IEND":
            return
        yield kind, memoryview(data)[position : position + 12 + size]
        position += 12 + size


def _inflate(data: bytes) -> bytes:
    with contextlib.suppress(zlib.error):
        return zlib.decompressobj().decompress(data, _LONGEST_METADATA)
    return b""


def _text(kind: bytes, body: bytes) -> bytes:
    """The value of a text chunk, from what follows its keyword."""
    if kind == b"iTXt":
        value = body[2:].split(b"\0", 2)[-1]
        return _inflate(value) if body.startswith(b"\1") else value
    return _inflate(body[1:]) if kind == b"zTXt" else body


def _metadata(data: bytes) -> dict[bytes, bytes]:
    """The first intact chunk of each kind. Text goes by its keyword."""
    found: dict[bytes, bytes] = {}
    for kind, whole in _chunks(data):
        if kind == b"IDAT" or zlib.crc32(whole[4:-4]) != int.from_bytes(whole[-4:]):
            continue
        payload = bytes(whole[8:-4])
        if kind not in (b"tEXt", b"zTXt", b"iTXt"):
            found.setdefault(kind, payload)
            continue
        keyword, _, body = payload.partition(b"\0")
        if keyword == _XMP and keyword not in found:
            found[keyword] = _text(kind, body)
        elif (name := keyword.removeprefix(b"Raw profile type ")) in (b"exif", b"APP1", b"xmp"):
            # ImageMagick and GIMP write a name and a length, and then hexadecimal digits.
            with contextlib.suppress(ValueError):
                digits = b"".join(_text(kind, body).split()[2:]).decode()
                found.setdefault(_XMP if name == b"xmp" else b"eXIf", bytes.fromhex(digits))
    return found


def _color_space(chunks: Mapping[bytes, bytes], channels: int) -> ColorSpace | None:
    """By the order of precedence in the third edition of PNG."""
    if len(points := chunks.get(b"cICP", b"")) == 4:
        return from_code_points(points[0], points[1])
    profile = _inflate(chunks.get(b"iCCP", b"").partition(b"\0")[2][1:])
    if space := profiles.from_profile(profile, channels):
        return space
    if b"sRGB" in chunks:
        return SRGB
    xy, exponent = chunks.get(b"cHRM", b""), int.from_bytes(chunks.get(b"gAMA", b"")[:4]) / 1e5
    if len(xy) != 32 and not exponent:
        return None
    white_first = [value / 1e5 for value in struct.unpack(">8I", xy)] if len(xy) == 32 else []
    # A gamma of 2.2 is what the standard tells encoders to write for sRGB's curve.
    curve = 1 / exponent if 0.1 <= exponent <= 10 and abs(exponent - 1 / 2.2) > 0.01 else "sRGB"
    return ColorSpace(primaries.as_declared(white_first[2:] + white_first[:2]), curve)


def _decode(data: bytes, narrow_range: bool) -> np.ndarray:
    needed = [whole for kind, whole in _chunks(data) if kind in _PIXEL_CHUNKS]
    with decoding():
        codes = imagecodecs.png_decode(b"".join([SIGNATURE, *needed, chunk(b"IEND", b"")]))
    codes = np.atleast_3d(codes)
    if narrow_range:
        colors, step = codes[..., : 3 if codes.shape[-1] >= 3 else 1], 256 ** (codes.itemsize - 1)
        colors[:] = full_range(colors, 16 * step, 235 * step)
    return codes


def read(data: bytes) -> Container:
    chunks = _metadata(data)
    if len(chunks.get(b"IHDR", b"")) != 13:
        raise InputError("is truncated or damaged: the PNG has no header")
    width, height, _, kind = struct.unpack_from(">IIBB", chunks[b"IHDR"])
    check_size(width, height)
    if width * height > _MOST_PIXELS_PER_BYTE * len(data):
        raise InputError(f"is truncated: too little data for {width}x{height} pixels")
    return Container(
        functools.partial(_decode, data, chunks.get(b"cICP", b"")[3:] == b"\0"),
        _color_space(chunks, 3 if kind & 2 else 1),
        chunks.get(b"eXIf", b"").removeprefix(exifs.PREFIX),
        chunks.get(_XMP, b""),
        several=int.from_bytes(chunks.get(b"acTL", b"")[:4]) > 1,
    )


def _with_metadata(
    data: bytes | bytearray | memoryview, color: bytes, exif: bytes, xmp: bytes
) -> list[bytes | memoryview]:
    return [
        bytes(data[:_HEADER_END]),
        color,
        exif and chunk(b"eXIf", exif),
        xmp and chunk(b"iTXt", _XMP + bytes(5) + xmp),
        memoryview(data)[_HEADER_END:],
    ]


def encode(
    codes: np.ndarray, *, profile: bytes, exif: bytes, xmp: bytes
) -> list[bytes | memoryview]:
    # The default level takes four times as long, to save a tenth.
    data = imagecodecs.png_encode(np.ascontiguousarray(codes), level=2)
    color = profile and chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(profile))
    return _with_metadata(data, color, exif, xmp)


def encode_pq(codes: np.ndarray, *, exif: bytes, xmp: bytes) -> list[bytes | memoryview]:
    """Takes (H, W, 3 or 4) uint16, full-range BT.2100 PQ."""
    # The low bytes are noise, so trying harder takes far longer and saves next to nothing.
    data = imagecodecs.png_encode(
        codes, level=1, filter=imagecodecs.PNG.FILTER.SUB, strategy=zlib.Z_RLE
    )
    return _with_metadata(data, chunk(b"cICP", bytes([BT2020_CODE, PQ_CODE, 0, 1])), exif, xmp)
