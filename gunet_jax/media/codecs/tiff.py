"""TIFF: choosing the page that is the photo, and reading it at its full depth."""

import functools
import io

import imagecodecs
import numpy as np

from gunet_jax.errors import InputError
from gunet_jax.media.color import profiles
from gunet_jax.media.container import Container, unassociated
from gunet_jax.media.files import check_size, decoding
from gunet_jax.media.formats import CAMERA_RAW
from gunet_jax.media.metadata import exif as exifs
from gunet_jax.media.metadata import ifd
from gunet_jax.media.metadata.ifd import LONG, SHORT, Directory
from gunet_jax.ops.depth import with_depth

_SUBFILE, _WIDTH, _HEIGHT, _BITS, _COMPRESSION, _PHOTOMETRIC = 254, 256, 257, 258, 259, 262
_STRIPS, _ORIENTATION, _SAMPLES, _STRIP_ROWS, _STRIP_SIZES, _PLANAR = 273, 274, 277, 278, 279, 284
_TILES, _TILE_SIZES, _SUB_IFDS, _EXTRA_SAMPLES, _SAMPLE_FORMAT = 324, 325, 330, 338, 339
_XMP, _PROFILE, _DNG_VERSION = 700, 34675, 50706

_WHITE_IS_ZERO, _GREY, _RGB, _CMYK, _LAB = 0, 1, 2, 5, 8
_COLORS = {_WHITE_IS_ZERO: 1, _GREY: 1, _RGB: 3, _CMYK: 4, _LAB: 3}
_SENSOR_DATA = (32803, 34892)
_THUMBNAIL_OR_MASK = 0b101
_ASSOCIATED, _UNASSOCIATED = 1, 2
_JPEG = (6, 7)
_MOST_PAGES = 256


def _pages(data: bytes) -> dict[int, Directory]:
    """Every directory by its offset, with those that hang below another."""
    pages: dict[int, Directory] = {}
    waiting = [int(ifd.first_link(data)[0])]
    while waiting and len(pages) < _MOST_PAGES:
        if (start := waiting.pop(0)) and start not in pages:
            page = pages[start] = ifd.read_directory(data, start)
            waiting += map(int, [*page.numbers(_SUB_IFDS)[:_MOST_PAGES], *page.link])
    return pages


def _with_first_page(data: bytes, start: int) -> bytearray:
    """Both decoders then read that page, wherever it hangs, and leave it as it is stored."""
    copy = bytearray(data)
    ifd.first_link(copy)[0] = start
    page = ifd.read_directory(copy)
    page.link[:] = 0
    if _ORIENTATION in page.entries:
        page.entries[_ORIENTATION].values[:] = 1
    return copy


def _by_pillow(data: bytearray, page: Directory) -> np.ndarray:
    """Palettes, depths under 8 bits, YCbCr and JPEG compression."""
    from PIL import TiffImagePlugin

    from gunet_jax.media.codecs.others import codes_of

    with decoding():
        image = TiffImagePlugin.TiffImageFile(io.BytesIO(data))
        image.load()
    return codes_of(image, page.blob(_PROFILE))


def _from_lab(codes: np.ndarray) -> np.ndarray:
    from PIL import Image

    lab = codes if codes.dtype == np.uint8 else (codes >> 8).astype(np.uint8)
    return with_depth(np.asarray(Image.fromarray(lab, "LAB").convert("RGB")), codes.dtype)


def _by_libtiff(data: bytearray, page: Directory) -> np.ndarray:
    kind = page.integer(_PHOTOMETRIC, _GREY)
    if kind in (_CMYK, _LAB):  # libtiff would convert these to 8-bit RGB, without their profile.
        ifd.read_directory(data).entries[_PHOTOMETRIC].values[:] = _RGB
    with decoding():
        codes = np.atleast_3d(imagecodecs.tiff_decode(data))
    if page.integer(_PLANAR) == 2 and page.integer(_SAMPLES) > 1:
        codes = np.moveaxis(codes, 0, -1)
    if codes.ndim != 3 or codes.dtype.kind != "u" or codes.shape[-1] < _COLORS[kind]:
        raise InputError("is damaged: the TIFF's samples do not match its tags")
    colors, extras = np.split(codes, [_COLORS[kind]], axis=-1)
    # A channel that is not declared to be alpha is a selection or a spot colour.
    meaning = page.integer(_EXTRA_SAMPLES, _UNASSOCIATED)
    alpha = extras[..., : int(meaning in (_ASSOCIATED, _UNASSOCIATED))]
    if alpha.size and meaning == _ASSOCIATED:
        unassociated(codes[..., : _COLORS[kind] + 1])
    if kind == _WHITE_IS_ZERO:
        colors = ~colors
    elif kind == _CMYK:
        colors = profiles.from_ink(colors, page.blob(_PROFILE))
    elif kind == _LAB:
        colors = _from_lab(colors)
    return np.dstack([colors, alpha]) if alpha.size else colors


def _decode(data: bytes, start: int, page: Directory) -> np.ndarray:
    width, height, bits = page.integer(_WIDTH), page.integer(_HEIGHT), page.integer(_BITS, 1)
    check_size(width, height)
    for starts, sizes in ((_STRIPS, _STRIP_SIZES), (_TILES, _TILE_SIZES)):
        if any(map(lambda a, n: a + n > len(data), page.numbers(starts), page.numbers(sizes))):
            raise InputError(f"is truncated: too little data for {width}x{height} pixels")
    if (number := page.integer(_SAMPLE_FORMAT, 1)) == 3:
        raise InputError("is a floating-point TIFF, which is not supported; save it as EXR")
    plain = page.integer(_PHOTOMETRIC, _GREY) in _COLORS and page.integer(_COMPRESSION) not in _JPEG
    if number == 2 or (bits > 8 and not (bits == 16 and plain)) or page.integer(_SAMPLES) > 16:
        raise InputError(f"is a kind of {bits}-bit TIFF that is not supported")
    return (_by_libtiff if plain and bits >= 8 else _by_pillow)(_with_first_page(data, start), page)


def read(data: bytes) -> Container:
    pages = _pages(data)
    if any(
        _DNG_VERSION in p.entries or p.integer(_PHOTOMETRIC) in _SENSOR_DATA for p in pages.values()
    ):
        raise InputError(CAMERA_RAW)
    areas = {start: p.integer(_WIDTH) * p.integer(_HEIGHT) for start, p in pages.items()}
    if (largest := max(areas.values(), default=0)) <= 0:
        raise InputError("is truncated or damaged: the TIFF has no page")
    # Not every program marks its thumbnails, so a page that is far smaller than another is one.
    large = [start for start, area in areas.items() if area >= 0.4 * largest]
    whole = [start for start in pages if not pages[start].integer(_SUBFILE) & _THUMBNAIL_OR_MASK]
    start = next((start for start in whole if start in large), large[0])
    page, first = pages[start], next(iter(pages.values()))
    # A thumbnail that comes first often holds the metadata of the picture too.
    tags = page if first is page or page.children else first
    shared = Directory(first.entries | page.entries, tags.children)
    described = exifs.descriptive_tags(shared)
    kind, profile = page.integer(_PHOTOMETRIC), shared.blob(_PROFILE)
    return Container(
        functools.partial(_decode, data, start, page),
        profiles.ink_space(page.blob(_PROFILE))
        if kind == _CMYK
        else profiles.from_profile(profile, 1 if kind <= _GREY else 3),
        ifd.encode_directory(described, ifd.byte_order(data)) if any(described[:2]) else b"",
        shared.blob(_XMP),
        exifs.orientation_in(shared),
        several=len(whole) > 1,
    )


def encode(
    codes: np.ndarray, *, profile: bytes, exif: bytes, xmp: bytes
) -> list[bytes | memoryview]:
    """One uncompressed strip. No library that writes 16-bit colour can add EXIF's directories."""
    height, width, channels = codes.shape
    order = ifd.byte_order(exif or b"II")
    page = exifs.descriptive_tags(ifd.read_directory(exif))
    shorts = {
        _BITS: [8 * codes.itemsize] * channels,
        _COMPRESSION: [1],
        _PHOTOMETRIC: [_RGB if channels >= 3 else _GREY],
        _SAMPLES: [channels],
        _EXTRA_SAMPLES: [_UNASSOCIATED] * (channels in (2, 4)),
    }
    longs = {_WIDTH: width, _HEIGHT: height, _STRIPS: 0, _STRIP_ROWS: height}
    longs[_STRIP_SIZES] = codes.nbytes
    entries = {tag: ifd.entry(SHORT, values) for tag, values in shorts.items()}
    entries |= {tag: ifd.entry(LONG, value) for tag, value in longs.items()}
    entries |= {_XMP: ifd.entry(ifd.BYTE, xmp), _PROFILE: ifd.entry(ifd.UNDEFINED, profile)}
    page.entries.update({tag: entry for tag, entry in entries.items() if entry.values.size})
    page.entries[_STRIPS].values[0] = len(ifd.encode_directory(page, order))
    pixels = np.ascontiguousarray(codes, f"{order}u{codes.itemsize}")
    return [ifd.encode_directory(page, order), pixels.view(np.uint8).data]
