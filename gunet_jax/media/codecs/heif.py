"""Reading HEIC, with libheif, and AVIF, with libavif."""

import dataclasses
import functools
import os
import struct
from collections.abc import Mapping

import imagecodecs
import numpy as np

from gunet_jax.errors import InputError
from gunet_jax.media.codecs.heif_items import Item, encode_items, read_items
from gunet_jax.media.color import profiles
from gunet_jax.media.color.spaces import ColorSpace, from_code_points
from gunet_jax.media.container import Container, full_range, unassociated
from gunet_jax.media.files import check_size, decoding
from gunet_jax.media.gain_map import GainMap
from gunet_jax.media.metadata import gain_maps

Items = Mapping[int, Item]

_TURNS = (b"irot", b"imir")
_PICTURES = (b"av01", b"hvc1", b"grid")


def _coded(items: Items, item: Item) -> Item:
    """The item itself or, if it is a grid, its first tile."""
    return items[tiles[0]] if (tiles := item.references.get(b"dimg")) else item


def _attached(items: Items, reference: bytes, number: int) -> dict[int, Item]:
    return {n: item for n, item in items.items() if number in item.references.get(reference, ())}


def _xmp(items: Items, number: int) -> bytes:
    notes = _attached(items, b"cdsc", number).values()
    return next((x.data for x in notes if x.content_type == b"application/rdf+xml"), b"")


def _exif(items: Items, number: int) -> bytes:
    """The item begins with the offset of the TIFF header, which not all writers get right."""
    notes = [*_attached(items, b"cdsc", number).values(), *items.values()]
    data = next((x.data for x in notes if x.kind == b"Exif"), b"")
    starts = (4 + int.from_bytes(data[:4]), 4, 10, 0, 6)
    return next((data[i:] for i in starts if data.startswith((b"II*\0", b"MM\0*"), i)), b"")


def _color_space(item: Item) -> ColorSpace | None:
    """A profile wins over code points, unless those declare HDR."""
    points = item.find(b"colr", b"nclx")
    coded = from_code_points(*struct.unpack_from(">HH", points, 4)) if len(points) >= 8 else None
    if coded and coded.is_hdr:
        return coded
    profile = item.find(b"colr", b"prof", b"rICC")[4:]
    return profiles.from_profile(profile, min(profiles.profile_channels(profile), 3)) or coded


def _decode_heic(data: bytes) -> np.ndarray:
    import pillow_heif

    with decoding():
        image = pillow_heif.open_heif(data, convert_hdr_to_8bit=False, hdr_to_16bit=False)
        # The array is only a view of the decoder's memory, which goes when `image` does.
        view = np.atleast_3d(np.asarray(image))
        bits = image.info["bit_depth"]
        codes = full_range(view, 0, 2**bits - 1) if bits > 8 else view.copy()
    return unassociated(codes) if image.premultiplied_alpha else codes


def _decode_avif(data: bytes, item: Item, configuration: bytes) -> np.ndarray:
    with decoding():
        # Under this brand libavif decodes the still picture, and not every frame of a sequence.
        codes = imagecodecs.avif_decode(data[:8] + b"avif" + data[12:], numthreads=os.cpu_count())
    codes = np.atleast_3d(codes)
    if codes.dtype == np.uint16:
        codes = full_range(codes, 0, 4095 if int.from_bytes(configuration[2:3]) & 0x20 else 1023)
    for kind, value in item.properties:
        if kind == b"irot":
            codes = np.rot90(codes, int.from_bytes(value[:1]) & 3)
        elif kind == b"imir":
            codes = np.flip(codes, int.from_bytes(value[:1]) & 1)
    return codes


def _decode(data: bytes, items: Items, item: Item) -> np.ndarray:
    """Decodes a file whose primary item is `item`, and turns it upright."""
    # libheif would leave a grid's missing tiles blank, and report no error. A download that was
    # broken off leaves them either cut away or filled with zeros.
    tiles = [items[number] for number in item.references.get(b"dimg", ())]
    if any(tile.truncated or not any(tile.data[:4]) for tile in tiles):
        raise InputError("is truncated")
    extent = item.find(b"ispe")
    check_size(int.from_bytes(extent[4:8]), int.from_bytes(extent[8:12]))
    if configuration := _coded(items, item).find(b"av1C"):
        return _decode_avif(data, item, configuration)
    return _decode_heic(data)


def _read_gain_map(items: Items, primary: int, number: int, derived: Item | None) -> GainMap:
    """The decoders read only a primary item, so the map is first put in a file of its own."""
    item = dataclasses.replace(items[number], hidden=False)
    if not any(kind in _TURNS for kind, _ in item.properties):
        item.properties = item.properties + [x for x in items[primary].properties if x[0] in _TURNS]
    item.properties = [x for x in item.properties if x[0] != b"auxC"]
    parts = {number: item} | {n: items[n] for n in item.references.get(b"dimg", ()) if n != number}
    with decoding():  # A damaged file can hold more items or properties than a new one may.
        alone = encode_items(b"avif" if _coded(items, item).kind == b"av01" else b"heic", parts)
    space = derived and _color_space(derived)
    return gain_maps.as_described(
        _decode(b"".join(alone), items, item),
        iso=derived.data[1:] if derived else b"",
        packet=_xmp(items, number),
        exif=_exif(items, primary),
        primaries=profiles.working_primaries(space) if space else None,
    )


def _find_gain_map(items: Items, primary: int) -> tuple[int, Item | None] | None:
    """The map's number and, in ISO's form, the item that derives HDR from the picture and it."""
    for item in _attached(items, b"dimg", primary).values():
        if item.kind == b"tmap" and (inputs := item.references[b"dimg"])[:-1] == [primary]:
            return inputs[1], item
    for number, item in _attached(items, b"auxl", primary).items():
        if b"hdrgainmap" in item.find(b"auxC"):
            return number, None
    return None


def read(data: bytes) -> Container:
    primary, items, has_sequence = read_items(data)
    item, found = items[primary], _find_gain_map(items, primary)
    if item.kind == b"tmap":
        raise InputError("is a HEIF whose main picture is derived from a gain map: not supported")
    parts = {n for other in items.values() for n in other.references.get(b"dimg", ())}
    others = [
        other
        for number, other in items.items()
        if other.kind in _PICTURES and number not in (primary, *parts) and not other.hidden
    ]
    return Container(
        functools.partial(_decode, data, items, item),
        _color_space(item) or _color_space(_coded(items, item)),
        _exif(items, primary),
        _xmp(items, primary),
        orientation=1,  # HEIF has its own ways to turn a picture, and viewers ignore EXIF's.
        several=has_sequence or any(x.references.keys() <= {b"dimg"} for x in others),
        gain_map=found and functools.partial(_read_gain_map, items, primary, *found),
    )
