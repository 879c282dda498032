import io

import numpy as np
import pytest
import tifffile
from photo_builders import save
from PIL import Image

from gunet_jax.errors import InputError


def tiff(*pages, **file_options):
    file = io.BytesIO()
    with tifffile.TiffWriter(file, **file_options) as writer:
        for codes, options in pages:
            writer.write(codes, **options)
    return file.getvalue()


@pytest.mark.parametrize("bigtiff", [False, True])
@pytest.mark.parametrize("layout", ["marked", "unmarked", "below the thumbnail", "thumbnail last"])
def test_the_picture_is_read_and_not_its_thumbnail(read, pixels, layout, bigtiff):
    small = {"subfiletype": int(layout != "unmarked"), "extratags": [(271, "s", 0, "Maker")]}
    pages = [(pixels[::4, ::4], small | {"subifds": int("below" in layout)}), (pixels, {})]
    photo = read(tiff(*pages[:: -1 if "last" in layout else 1], bigtiff=bigtiff))
    np.testing.assert_array_equal(photo.pixels, pixels)
    assert bool(photo.remarks) == (layout == "unmarked")
    assert (b"Maker" in photo.exif) == ("last" not in layout)


@pytest.mark.parametrize("kind", ["TIFF", "PNG", "WEBP", "GIF", "MPO", "AVIF"])
def test_further_pages_and_frames_are_mentioned(read, kind):
    first, second = (Image.new("RGB", (32, 24), color) for color in ("white", "black"))
    photo = read(first, kind, save_all=True, append_images=[second])
    assert photo.pixels.min() > 250 and "only the first" in photo.remarks[0]
    assert not read(first, kind).remarks


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize(
    "kind", ["associated", "grey associated", "unassociated", "spare", "miniswhite", "cmyk"]
)
def test_16_bits_equal_their_8_bit_twin(read, pixels, kind, planar):
    alpha = np.broadcast_to(np.linspace(128, 255, 60)[None, :, None], (40, 60, 1)) / 255
    wanted = (pixels[..., :1] if "grey" in kind or "white" in kind else pixels) / 255
    values, options = {
        "associated": (np.dstack([wanted * alpha, alpha]), {"extrasamples": ["assocalpha"]}),
        "unassociated": (np.dstack([wanted, alpha]), {"extrasamples": ["unassalpha"]}),
        "spare": (np.dstack([wanted, alpha]), {"extrasamples": ["unspecified"]}),
        "miniswhite": (1 - wanted, {"photometric": "miniswhite"}),
        "cmyk": (np.dstack([1 - wanted, 1 - alpha]), {"photometric": "separated"}),
    }[kind.removeprefix("grey ")]
    options.setdefault("photometric", "minisblack" if "grey" in kind else "rgb")
    if values.shape[-1] > 1:
        options["planarconfig"] = planar
        values = np.moveaxis(values, -1, 0) if planar == "separate" else values
    for dtype in (np.uint8, np.uint16):
        white = np.iinfo(dtype).max
        photo = read(tiff((np.round(values * white).astype(dtype).squeeze(), options)))
        shown = wanted * alpha if kind == "cmyk" else wanted
        np.testing.assert_allclose(photo.codes / white, shown, atol=2.1 / white)
        assert (photo.alpha is not None) == kind.endswith("associated")


def test_lab_in_both_depths(read, pixels):
    lab = Image.fromarray(pixels).convert("LAB")
    stored = tifffile.imread(io.BytesIO(save(lab, "TIFF"))).view(np.uint8)
    for codes in (stored, stored * np.uint16(256)):
        found = read(tiff((codes, {"photometric": "cielab"}))).pixels
        assert np.abs(found / np.iinfo(found.dtype).max * 255 - pixels).mean() < 1.5


@pytest.mark.parametrize("orientation", [1, 6])
def test_jpeg_compression_and_tiles(read, coffee, orientation):
    tags = [(274, "H", 1, orientation)]
    for options in ({"compression": "jpeg"}, {"tile": (64, 64), "compression": "zlib"}):
        found = read(tiff((coffee, options | {"extratags": tags}))).pixels
        assert np.abs(found - np.rot90(coffee, -(orientation == 6)).astype(int)).mean() < 4


THUMBNAIL, SENSOR = np.zeros((8, 8, 3), np.uint8), np.zeros((64, 64), np.uint16)


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (tiff((THUMBNAIL, {"extratags": [(50706, "B", 4, (1, 4, 0, 0))]})), "camera raw"),
        (tiff((THUMBNAIL, {"subifds": 1}), (SENSOR, {"photometric": "cfa"})), "camera raw"),
        (b"II*\0\x10\0\0\0CR\2\0", "camera raw"),
        (b"\0\0\0\x18ftypcrx \0\0\0\1", "camera raw"),
        (b"FUJIFILMCCD-RAW 0201", "camera raw"),
        (tiff((np.float32(THUMBNAIL), {"photometric": "rgb"})), "floating-point TIFF"),
        (tiff((np.uint32(SENSOR), {})), "32-bit TIFF"),
        (b"\xff\x0a\xfa\x7f", "JPEG XL"),
        (b"\0\0\0\x0cJXL \r\n\x87\n", "JPEG XL"),
        (b"8BPS\0\1", "PSD"),
        (save(THUMBNAIL, "JPEG2000"), "JPEG 2000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_supported_is_named(read, data, name):
    with pytest.raises(InputError, match=name):
        read(data)
