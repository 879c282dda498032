import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from photo_builders import (
    ADOBE_TO_709,
    BT2020_TO_709,
    P3_TO_709,
    heic,
    linear,
    png,
    profile,
    save,
    to_pq,
    with_segment,
)
from PIL import Image

from gunet_jax.media.color.primaries import converted
from gunet_jax.media.hdr import read_hdr

P3_CHUNK = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
CODES = np.array([[[200, 30, 20], [20, 180, 40], [40, 60, 220], [128, 128, 128]]], np.uint8)


def bt709_light(photo):
    return converted(*photo.light())


def icc_chunk(icc):
    return b"name\0\0" + zlib.compress(icc)


ALL_CHUNKS = {
    "cICP": (bytes([9, 8, 0, 1]), CODES / 255 @ BT2020_TO_709.T),
    "iCCP": (icc_chunk(profile(gamma=1.8)), (CODES / 255) ** 1.8 @ P3_TO_709.T),
    "sRGB": (b"\0", linear(CODES / 255)),
    "cHRM": (P3_CHUNK, (CODES / 255) ** 1.25 @ P3_TO_709.T),
    "gAMA": (struct.pack(">I", 80000), (CODES / 255) ** 1.25),
}


@pytest.mark.parametrize("first", range(len(ALL_CHUNKS)))
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_the_chunk_of_highest_precedence_gives_a_pngs_colour(read, first, scale):
    present = list(ALL_CHUNKS.items())[first:]
    photo = read(png(CODES * scale, **{name: payload for name, (payload, _) in present[::-1]}))
    np.testing.assert_allclose(bt709_light(photo), present[0][1][1], atol=5e-3 / scale + 5e-4)


def test_the_chunks_that_stand_for_srgb_change_nothing(read, pixels):
    xy = struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)
    for chunks in ({"cHRM": xy}, {"cHRM": bytes(32)}, {"iCCP": b"broken\0\0xx"}):
        photo = read(png(pixels, gAMA=struct.pack(">I", 45455), **chunks))
        np.testing.assert_array_equal(photo.pixels, pixels)


def test_a_png_in_narrow_range_is_stretched(read):
    photo = read(png(np.array([[16, 126, 235]], np.uint8), cICP=bytes([1, 13, 0, 0])))
    assert photo.pixels[0, :, 0].tolist() == [0, 128, 255]


def test_grey_with_a_gamma_or_a_profile_stays_grey(read):
    grey = np.array([[10, 60, 200]], np.uint8)
    for chunks in (
        {"gAMA": struct.pack(">I", 100000), "cHRM": P3_CHUNK},
        {"iCCP": icc_chunk(imagecodecs.cms_profile("gray", gamma=1.0))},
    ):
        found = read(png(grey, **chunks)).pixels
        assert (found == found[..., :1]).all()
        np.testing.assert_allclose(linear(found[..., 0] / 255), grey / 255, atol=4e-3)


@pytest.mark.parametrize(
    ("tags", "is_adobe"),
    [
        ({0xA001: 0xFFFF, 0xA005: {1: "R03"}}, True),
        ({0xA001: 2}, True),
        ({0xA001: 0xFFFF}, False),
        ({0xA001: 1, 0xA005: {1: "R98"}}, False),
    ],
)
def test_adobe_rgb_that_only_exif_declares(read, tags, is_adobe):
    exif = Image.Exif()
    exif[0x8769] = tags
    photo = read(CODES.repeat(8, axis=1), "JPEG", exif=exif, quality=100, subsampling=0)
    signal = photo.codes / 255
    wanted = signal**2.2 @ ADOBE_TO_709.T if is_adobe else linear(signal)
    np.testing.assert_allclose(bt709_light(photo), wanted, atol=5e-3)


def test_a_profile_overrides_exif(read):
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 2}
    photo = read(CODES, "JPEG", exif=exif, icc_profile=profile())
    np.testing.assert_allclose(
        bt709_light(photo), linear(photo.codes / 255) @ P3_TO_709.T, atol=1e-3
    )


def test_prophoto_keeps_the_colours_that_a_screen_can_show(read):
    xy = (0.7347, 0.2653, 0.1596, 0.8404, 0.0366, 0.0001)
    wanted = np.array([[[0.6, 0.02, 0.02], [0.02, 0.5, 0.03], [0.01] * 3]]) @ P3_TO_709.T
    codes = converted(
        wanted, (0.64, 0.33, 0.3, 0.6, 0.15, 0.06, 0.3127, 0.329), (*xy, 0.3127, 0.329)
    )
    data = png(np.uint16(65535 * codes ** (1 / 1.8)), iCCP=icc_chunk(profile(xy, 1.8)))
    np.testing.assert_allclose(bt709_light(read(data)), wanted, atol=4e-3)


@pytest.mark.parametrize("kind", ["avif", "heic"])
@pytest.mark.parametrize(("transfer", "gamma"), [(8, 1.0), (4, 2.2), (5, 2.8)])
def test_nclx_gives_the_curve_and_the_primaries(read, kind, transfer, gamma):
    codes = np.ascontiguousarray(CODES.repeat(16, axis=0).repeat(16, axis=1))
    if kind == "avif":
        data = imagecodecs.avif_encode(codes, 100, primaries=12, transfer=transfer)
    else:
        data = heic(codes, color_primaries=12, transfer_characteristics=transfer)
    wanted = (codes / 255) ** gamma @ P3_TO_709.T
    np.testing.assert_allclose(bt709_light(read(data)), wanted, atol=0.015)


@pytest.mark.parametrize("kind", ["avif", "grey avif", "heic", "10-bit heic"])
def test_nclx_gives_the_range(read, kind):
    ramp = np.tile(np.arange(0, 256, 5, dtype=np.uint8)[None, :, None], (16, 1, 3))
    if kind == "avif":
        data = save(ramp, "AVIF", range="limited", quality=100)
    elif kind == "grey avif":
        narrow = np.round(16 + ramp[..., 0] / 255 * 219).astype(np.uint8)
        data = bytearray(imagecodecs.avif_encode(narrow, 100))
        data[data.index(b"nclx") + 10] = 0
    else:
        codes = ramp if kind == "heic" else ramp * np.uint16(257)
        data = heic(codes, full_range_flag=0, matrix_coefficients=1)
    assert data[data.index(b"nclx") + 10] == 0
    found = read(data).pixels
    np.testing.assert_allclose(found / np.iinfo(found.dtype).max * 255, ramp, atol=2)


def declaring_pq(way):
    icc = bytearray(profile())
    name = b"cprt" if way == "tag" else b"desc"
    entry = icc.index(name, 132)
    (start,) = struct.unpack_from(">I", icc, entry + 4)
    if way == "tag":
        icc[entry : entry + 4], icc[start : start + 12] = b"cicp", b"cicp\0\0\0\0\x09\x10\0\1"
    else:
        icc[start + 28 : start + 52] = "ITUR_2100_PQ".encode("utf-16-be")
    return bytes(icc)


@pytest.mark.parametrize("way", ["cICP", "tag", "name", "avif", "heic"])
def test_pq_is_light_however_it_is_declared(read, path, way):
    nits = np.tile([[[5.0, 6, 7], [203, 203, 203], [900, 700, 600]]], (16, 1, 1)).repeat(16, axis=1)
    codes = np.round(65535 * to_pq(nits)).astype(np.uint16)
    if way == "cICP":
        data = png(codes, cICP=bytes([9, 16, 0, 1]), iCCP=icc_chunk(profile()))
    elif way == "avif":
        data = imagecodecs.avif_encode(codes >> 4, 100, bitspersample=12, primaries=9, transfer=16)
    elif way == "heic":
        data = heic(codes, color_primaries=9, transfer_characteristics=16, matrix_coefficients=9)
    else:
        data = png(codes, iCCP=icc_chunk(declaring_pq(way)))
    assert read(data).hdr_kind == "PQ"
    tolerance = {"heic": 0.03, "avif": 5e-3}.get(way, 1e-3)
    np.testing.assert_allclose(read_hdr(path), nits @ BT2020_TO_709.T / 203, rtol=tolerance)


def test_hlg_has_the_levels_of_bt_2408(read, path):
    """Grey cards at 38%, white at 75% and the peak are 26, 203 and 1000 cd/m^2."""
    assert (
        read(png(np.uint16([[24903, 49151, 65535]]), cICP=bytes([9, 18, 0, 1]))).hdr_kind == "HLG"
    )
    np.testing.assert_allclose(203 * read_hdr(path)[0, :, 1], [26.2, 203, 1000], rtol=0.005)


@pytest.mark.parametrize(
    ("marker", "payload"),
    [
        (0xE2, b"ICC_PROFILE\0"),
        (0xE2, b"ICC_PROFILE\0\1\1" + profile()[:300]),
        (0xE2, b"ICC_PROFILE\0\1\1" + imagecodecs.cms_profile("gray", gamma=1.0)),
        (0xE2, b"MPF\0MM\0*\xff\xff"),
        (0xE1, b"Exif\0\0MM\0*\0\0\0\x08\xff\xff\x01\x12"),
        (0xE1, b"Exif\0\0garbage"),
        (0xE1, b"http://ns.adobe.com/xap/1.0/\0<x:xmpmeta><\xff"),
        (0xE0, b"JFIF\0"),
        (0xEE, b"Adobe"),
        (0xED, b"Photoshop 3.0\08BIM\x03\xed\0\0\0\0\0\1"),
    ],
    ids=range(10),
)
def test_malformed_metadata_does_not_refuse_a_jpeg(read, pixels, marker, payload):
    data = save(pixels, "JPEG")
    np.testing.assert_array_equal(
        read(with_segment(data, marker, payload)).pixels, read(data).pixels
    )


def test_malformed_metadata_does_not_refuse_other_formats(read, pixels):
    broken_checksum = png(pixels, tEXt=b"Title\0before").replace(b"before", b"after!")
    odd_chunks = png(pixels, eXIf=b"II*", zTXt=b"Comment\0\0" + zlib.compress(bytes(3 << 20)))
    webp = save(pixels, "WEBP", lossless=True, exif=b"garbage", icc_profile=b"garbage")
    for data in (broken_checksum, odd_chunks, webp):
        np.testing.assert_array_equal(read(data).pixels, pixels)
