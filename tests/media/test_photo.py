import io
import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from photo_builders import save
from PIL import Image, ImageCms, ImageOps

from gunet_jax.errors import InputError
from gunet_jax.media.color import primaries
from gunet_jax.media.color.profiles import profile_of
from gunet_jax.media.color.spaces import ColorSpace
from gunet_jax.media.metadata.exif import as_stored
from gunet_jax.media.photo import read_photo


def distance(a, b):
    return np.abs(a.astype(float) - b).mean()


@pytest.mark.parametrize(
    ("kind", "options", "tolerance"),
    [
        ("PNG", {}, 0),
        ("BMP", {}, 0),
        ("TIFF", {"compression": "tiff_lzw"}, 0),
        ("WEBP", {"lossless": True}, 0),
        ("JPEG", {"quality": 100, "subsampling": 0, "progressive": True}, 1),
        ("AVIF", {"quality": 100, "subsampling": "4:4:4"}, 1),
    ],
)
@pytest.mark.parametrize("mode", ["RGB", "L", "P", "RGBA", "LA", "CMYK", "1"])
def test_every_format_and_mode_gives_the_picture(read, pixels, kind, options, tolerance, mode):
    image = Image.fromarray(pixels).convert(mode)
    try:
        data = save(image, kind, **options)
    except OSError:
        pytest.skip(f"{kind} cannot hold {mode}")
    photo = read(data)
    assert distance(photo.pixels, np.asarray(image.convert("RGB"))) <= tolerance
    assert photo.alpha is None and photo.hdr_kind is None


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(read, pixels, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = save(Image.fromarray(pixels), kind, exif=exif)
    photo = read(data)
    np.testing.assert_array_equal(
        photo.pixels, ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    )
    assert photo.pixels.shape[0] == pixels.shape[orientation > 4]
    if kind == "PNG":
        np.testing.assert_array_equal(as_stored(photo.pixels, orientation), pixels)


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_16_bits_are_kept(read, channels):
    deep = np.random.default_rng(0).integers(0, 65536, (5, 7, channels), np.uint16)
    tiff, turned = io.BytesIO(), io.BytesIO()
    layout = {"photometric": "rgb" if channels > 1 else "minisblack"}
    tifffile.imwrite(tiff, deep.squeeze(), byteorder=">", **layout)
    tifffile.imwrite(turned, np.rot90(deep).squeeze(), extratags=[(274, "H", 1, 6)], **layout)
    png = cv2.imencode(".png", deep[..., [2, 1, 0, 3][:channels]] if channels > 1 else deep)[1]
    for data in (tiff.getvalue(), turned.getvalue(), png.tobytes()):
        photo = read(data)
        np.testing.assert_array_equal(photo.pixels, np.broadcast_to(deep[..., :3], (5, 7, 3)))
        np.testing.assert_array_equal(photo.alpha, deep[..., 3:] if channels == 4 else None)


def test_10_bit_avif_keeps_its_depth(read, pixels):
    deep = pixels.astype(np.uint16) * 4 + 1
    photo = read(imagecodecs.avif_encode(deep, 100, bitspersample=10))
    np.testing.assert_allclose(photo.pixels / 65535, deep / 1023, atol=1e-4)


def test_heic(read, request):
    """Made with pillow-heif: red above blue once its stored quarter turn is applied."""
    photo = read((request.config.rootpath / "tests/data/turned.heic").read_bytes())
    assert photo.pixels.shape == (96, 64, 3)
    np.testing.assert_allclose(photo.pixels[[10, 80], 30], [[200, 30, 30], [30, 30, 200]], atol=4)


@pytest.mark.parametrize("depth", [8, 16])
def test_display_p3_gives_the_same_picture(read, pixels, depth):
    v = pixels / 255
    linear = np.where(v < 0.04045, v / 12.92, ((v + 0.055) / 1.055) ** 2.4)
    # The matrix from sRGB to Display P3, as CSS Color 4 implies it.
    p3 = linear @ np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]).T
    p3 = np.where(p3 < 0.0031308, 12.92 * p3, 1.055 * p3 ** (1 / 2.4) - 0.055)
    file, top = io.BytesIO(), 2**depth - 1
    tifffile.imwrite(
        file,
        np.round(p3 * top).astype(f"uint{depth}"),
        iccprofile=profile_of(ColorSpace(primaries.DISPLAY_P3)),
    )
    assert (
        distance(read(file.getvalue()).pixels / top * 255, pixels)
        < 0.7
        < distance(p3 * 255, pixels) / 5
    )


def test_adobe_rgb_gives_the_same_picture(read, pixels):
    xy = (0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
    profile = imagecodecs.cms_profile(
        "rgb",
        whitepoint=[*primaries.BT709[6:], 1],
        primaries=[*xy[:2], 1, *xy[2:4], 1, *xy[4:], 1],
        gamma=2.2,
    )
    adobe = ImageCms.profileToProfile(
        Image.fromarray(pixels), ImageCms.createProfile("sRGB"), io.BytesIO(profile)
    )
    assert (
        distance(read(adobe, "PNG", icc_profile=profile).pixels, pixels)
        < 1
        < distance(np.asarray(adobe), pixels) / 3
    )


def test_an_srgb_profile_changes_nothing(read, pixels):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    np.testing.assert_array_equal(
        read(Image.fromarray(pixels), "PNG", icc_profile=profile).pixels, pixels
    )


def test_gain_maps_are_recognised(shared):
    paths = list((shared / "data/hdr/formats").glob("*.jpg"))
    assert [read_photo(path).hdr_kind for path in paths] == ["a gain map"] * 4


@pytest.mark.parametrize(
    ("side", "cause"), [(14000, "too little data"), (20000, "limit"), (90000, "limit")]
)
def test_a_lying_header_is_refused_before_decoding(read, pixels, side, cause):
    png, jpeg = (bytearray(save(Image.fromarray(pixels), kind)) for kind in ("PNG", "JPEG"))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, *[min(side, 60000)] * 2)
    for data in (png, jpeg):
        with pytest.raises(InputError, match=cause):
            read(bytes(data))


def test_a_jpeg_that_ends_early_is_not_padded_with_grey(read, coffee):
    data = save(Image.fromarray(coffee), "JPEG")
    with pytest.raises(InputError, match="truncated"):
        read(data[:-2000] + data[-2:])
    for harmless in (data[:-2], data + bytes(100)):
        np.testing.assert_array_equal(read(harmless).pixels, read(data).pixels)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP", "BMP", "AVIF"])
def test_damage_gives_one_line_or_a_picture(read, pixels, kind):
    data, rng = save(Image.fromarray(pixels), kind), np.random.default_rng(0)
    for length in (0, 1, *rng.integers(2, len(data) - 40, 10)):
        with pytest.raises(InputError, match=r"\A.*фото 写真\.JPG: .+\Z"):
            read(data[:length])
    for _ in range(30):
        damaged = bytearray(data)
        damaged[rng.integers(min(len(data), 300))] = rng.integers(256)
        try:
            assert read(bytes(damaged)).pixels.shape[2] == 3
        except InputError as error:
            assert "\n" not in str(error)
