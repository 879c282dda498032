import gc
import io
import struct

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from photo_builders import HDRGM, apple_exif, heic, linear, relative_error, save, xmp
from PIL import Image

from gunet_jax.errors import InputError
from gunet_jax.media.codecs import avif
from gunet_jax.media.codecs.heif_items import Item, encode_items, read_items
from gunet_jax.media.hdr import read_hdr


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_heic_outlives_its_decoder(read, coffee, channels, dtype):
    """The width is odd, so that the decoder pads its rows."""
    picture = np.dstack([coffee, coffee[..., 0]])[:200, :301, :channels]
    codes = picture * dtype(np.iinfo(dtype).max // 255)
    photo = read(heic(codes))
    gc.collect()
    noise = [np.random.default_rng(i).bytes(codes.nbytes) for i in range(8)]
    found = photo.codes if channels == 3 else np.dstack([photo.codes, photo.alpha])
    assert found.dtype == dtype and noise
    np.testing.assert_allclose(found / np.iinfo(dtype).max * 255, picture, atol=2)


def test_white_in_10_bits_is_white(read):
    assert read(heic(np.full((16, 16, 3), 65535, np.uint16))).codes.min() == 65535


def test_the_first_frame_of_a_10_bit_sequence_is_read_and_that_is_said(read, pixels):
    frames = np.stack([pixels, pixels[::-1], pixels // 2]).astype(np.uint16) * 4
    photo = read(imagecodecs.avif_encode(frames, 100, bitspersample=10))
    np.testing.assert_allclose(photo.pixels / 65535, frames[0] / 1023, atol=1e-4)
    assert "only the first" in photo.remarks[0]


def test_a_second_picture_in_a_heic_is_mentioned_and_a_thumbnail_is_not(read, coffee):
    file, both = io.BytesIO(), pillow_heif.from_pillow(Image.fromarray(coffee[:64, :64]))
    both.add_from_pillow(Image.fromarray(coffee[64:128, :64]))
    both.save(file)
    assert "only the first" in read(file.getvalue()).remarks[0]
    assert not read(heic(np.ascontiguousarray(coffee[:128, :128]), thumbnails=[64])).remarks


def test_a_grid_that_lacks_tiles_is_refused(read, coffee):
    data = heic(np.ascontiguousarray(coffee[:128, :192]), tile_size=64)
    assert b"grid" in data and read(data).pixels.shape == (128, 192, 3)
    half = data[: len(data) // 2]
    for broken in (half, half.ljust(len(data), b"\0")):
        with pytest.raises(InputError, match="truncated"):
            read(broken)


def with_meta_last(data):
    """Leaves free space where the box was, so that no offset changes."""
    start = data.index(b"meta") - 4
    box = data[start : start + int.from_bytes(data[start : start + 4])]
    return data[: start + 4] + b"free" + bytes(len(box) - 8) + data[start + len(box) :] + box


@pytest.mark.parametrize("kind", ["avif", "heic"])
def test_a_meta_box_after_the_data_is_found(read, pixels, kind):
    if kind == "avif":
        data = imagecodecs.avif_encode(pixels, 100, primaries=9, transfer=16)
    else:
        data = heic(pixels, color_primaries=9, transfer_characteristics=16)
    photo = read(with_meta_last(data))
    assert photo.hdr_kind == "PQ" and np.abs(photo.codes - pixels.astype(int)).max() <= 2


def only_item(data):
    primary, items, _ = read_items(bytes(data))
    return items[primary]


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("form", ["ISO in AVIF", "ISO in HEIC", "Samsung", "Apple"])
def test_gain_maps_in_heif(read, path, form, turned):
    base = np.full((64, 96, 3), 150, np.uint8)
    gains = np.tile(np.linspace(0, 255, 48).astype(np.uint8)[None, :, None], (32, 1, 3))
    encode = (lambda x: imagecodecs.avif_encode(x, 100)) if "AVIF" in form else heic
    items = {1: only_item(encode(base)), 2: only_item(encode(gains))}
    items[2].hidden = True
    items[1].properties += [(b"irot", b"\1")] * turned
    share = np.interp(np.arange(96), np.arange(48) * 2 + 0.5, gains[0, :, 0] / 255)
    wanted = 2 ** (2.5 * share)
    if form.startswith("ISO"):
        fractions = struct.pack(">14i", 0, 1, 5, 2, 0, 1, 5, 2, 1, 1, 0, 1, 0, 1)
        items[3] = Item(b"tmap", [bytes(5) + b"\x40" + fractions], references={b"dimg": [1, 2]})
        items[3].properties = [x for x in items[1].properties if x[0] in (b"ispe", b"irot")]
    else:
        urn = f"urn:com:{form.lower()}:photo:2020:aux:hdrgainmap\0"
        items[2].properties.append((b"auxC", bytes(4) + urn.encode()))
        items[2].references[b"auxl"] = [1]
    if form == "Samsung":
        packet = xmp(f'{HDRGM} hdrgm:GainMapMax="2.5" hdrgm:OffsetSDR="0" hdrgm:OffsetHDR="0"')
        items[3] = Item(b"mime", [packet], [], {b"cdsc": [2]}, False, b"application/rdf+xml")
    elif form == "Apple":
        items[3] = Item(b"Exif", [b"\0\0\0\6" + apple_exif(1.2, 0)], references={b"cdsc": [1]})
        wanted = 1 + 7 * np.where(
            share < 0.081, share / 4.5, ((share + 0.099) / 1.099) ** (1 / 0.45)
        )
    photo = read(b"".join(encode_items(b"avif" if "AVIF" in form else b"heic", items)))
    assert photo.hdr_kind == "a gain map" and not photo.remarks
    wanted = np.rot90(linear(base / 255) * wanted[None, :, None], turned)
    assert relative_error(read_hdr(path), wanted) < 0.005


@pytest.mark.parametrize("name", ["apple", "samsung"])
def test_a_phones_gain_map_is_the_one_that_libheif_lists(shared, read, name):
    data = (shared / f"data/awkward/{name}_gain_map.heic").read_bytes()
    gain_map, file = read(data).gain_map, pillow_heif.open_heif(data)
    ((number,),) = (found for kind, found in file.info["aux"].items() if "gainmap" in kind)
    image = file.get_aux_image(number)
    listed, found = np.atleast_3d(np.array(image)).ravel(), gain_map.codes.ravel()
    assert (np.diff(found[np.argsort(listed)].astype(int)) >= 0).all() and np.ptp(found) > 30
    assert gain_map.coding.high == pytest.approx([{"apple": 1.8, "samsung": 2.3}[name]])


@pytest.mark.parametrize("as_grid", [False, True])
def test_avif_keeps_alpha_and_metadata_also_as_a_grid(monkeypatch, coffee, as_grid):
    if as_grid:
        monkeypatch.setattr(avif, "_MOST_PIXELS", 1000)
        monkeypatch.setattr(avif, "_CELL_SIDE", 100)
    codes = np.dstack([coffee, np.full_like(coffee[..., 0], 255)])[:131, :205] * np.uint16(257)
    codes[:40, :40, 3] = 1000  # The other cells are opaque.
    exif, packet = Image.Exif(), xmp('xmlns:a="b" a:Rating="4"')
    exif[0x010F] = "Maker"
    data = b"".join(avif.encode_pq(codes, exif=exif.tobytes()[6:], xmp=packet))
    assert (b"grid" in data[:2000]) == as_grid
    found = imagecodecs.avif_decode(data).astype(int)
    np.testing.assert_array_equal(found[..., 3], codes[..., 3] >> 6)
    assert np.abs(found - (codes >> 6)).mean() < 5
    image = Image.open(io.BytesIO(data))
    assert image.getexif()[0x010F] == "Maker" and image.info["xmp"] == packet


def test_exif_does_not_turn_a_heif_a_second_time(read, pixels):
    exif = Image.Exif()
    exif[0x0112] = 6
    for data in (heic(pixels, exif=exif.tobytes()), save(pixels, "AVIF", exif=exif, quality=100)):
        assert np.abs(read(data).pixels - np.rot90(pixels, -1).astype(int)).mean() < 6
