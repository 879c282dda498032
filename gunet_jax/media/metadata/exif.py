"""EXIF, as the bytes that follow "Exif\\0\\0" in a JPEG; and the orientations that it defines."""

import numpy as np

from gunet_jax.media.color.primaries import ADOBE_RGB
from gunet_jax.media.color.spaces import ColorSpace
from gunet_jax.media.metadata import ifd
from gunet_jax.media.metadata.ifd import EXIF, GPS, INTEROPERABILITY, Directory, read_directory

PREFIX = b"Exif\0\0"
MAKER_NOTE = 0x927C

_WIDTH, _HEIGHT, _ORIENTATION = 0x100, 0x101, 0x112
_COLOR_SPACE, _PIXELS_ACROSS, _PIXELS_DOWN = 0xA001, 0xA002, 0xA003
# The tags of a first directory that describe the photo, and not how one file stores its pixels:
# names, description, make, model, resolution, software, date, artist, rating, copyright and IPTC.
_DESCRIPTIVE = {269, 270, 271, 272, 282, 283, 285, 296, 305, 306, 315, 316, 18246, 18249}
_DESCRIPTIVE |= {33432, 33723, *range(0x9C9B, 0x9CA0)}
# For each orientation: (transpose, then flip rows, then flip columns).
_ORIENTATIONS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}


def upright(image: np.ndarray, orientation: int) -> np.ndarray:
    transpose, flip_rows, flip_columns = _ORIENTATIONS.get(orientation, (False, False, False))
    image = image.swapaxes(0, 1) if transpose else image
    return image[:: -1 if flip_rows else 1, :: -1 if flip_columns else 1]


def as_stored(image: np.ndarray, orientation: int) -> np.ndarray:
    """Undoes `upright`. All but the two quarter turns are their own inverse."""
    return upright(image, {6: 8, 8: 6}.get(orientation, orientation))


def orientation_in(tags: Directory) -> int:
    return tags.integer(_ORIENTATION, 1)


def color_space_in(tags: Directory) -> ColorSpace | None:
    """Cameras that are set to Adobe RGB embed no profile, and say so only in EXIF."""
    space = tags.child(EXIF).integer(_COLOR_SPACE)
    rules = tags.child(EXIF).child(INTEROPERABILITY).blob(1)
    adobe = space == 2 or (space != 1 and rules.startswith(b"R03"))
    return ColorSpace(ADOBE_RGB, 563 / 256) if adobe else None


def descriptive_tags(tags: Directory) -> Directory:
    entries = {tag: value for tag, value in tags.entries.items() if tag in _DESCRIPTIVE}
    return Directory(entries, dict(tags.children))


def for_upright_result(exif: bytes, width: int, height: int) -> bytes:
    """Corrects the orientation and size, and unlinks the thumbnail, which may lie on its side.

    Every byte stays in its place, since many maker notes hold offsets into the whole.
    """
    data = bytearray(exif)
    tags = read_directory(data)
    for directory, changes in (
        (tags, {_ORIENTATION: 1, _WIDTH: width, _HEIGHT: height}),
        (tags.child(EXIF), {_PIXELS_ACROSS: width, _PIXELS_DOWN: height}),
    ):
        for tag in changes.keys() & directory.entries.keys():
            directory.entries[tag].values[:] = np.array(changes[tag])
    if not (tags.entries or tags.children):
        return b""
    tags.link[:] = 0
    return bytes(data)


def within(exif: bytes, size: int) -> bytes:
    """Makes room by dropping the thumbnail, then the maker note, then the longest entries."""
    if len(exif) <= size:
        return exif
    tags = read_directory(exif)
    directories = [
        tags,
        tags.child(EXIF),
        tags.child(GPS),
        tags.child(EXIF).child(INTEROPERABILITY),
    ]
    excess = len(ifd.encode_directory(tags, ifd.byte_order(exif))) - size
    places = [
        (d.entries, tag, e.values.nbytes) for d in directories for tag, e in d.entries.items()
    ]
    for entries, tag, length in sorted(places, key=lambda p: (p[1] != MAKER_NOTE, -p[2])):
        if excess > 0:
            del entries[tag]
            excess -= 12 + (length if length > 4 else 0)
    return ifd.encode_directory(tags, ifd.byte_order(exif))
