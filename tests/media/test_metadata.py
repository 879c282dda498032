import hashlib
import io
import struct
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import OpenEXR
import pytest
import tifffile
from photo_builders import HDRGM, heic, light_in, png, save, with_segment, xmp
from PIL import Image

import gunet_jax
from gunet_jax.media.photo import read_photo
from gunet_jax.media.saved_photo import write_photo

ARTIST = "Zoë 写真".encode()
RATED = 'xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4" xmp:Label="Zoë&#10;&amp; co"'


@pytest.fixture(scope="module")
def expand():
    model = gunet_jax.load("gamma")
    return lambda source, target: gunet_jax.write_expanded(target, source, model)


def camera_tags(**more):
    exif = Image.Exif()
    exif.update({0x010F: "Maker", 0x0112: 6, 0x013B: ARTIST})
    exif[0x8769] = {0x9003: "2020:01:02 03:04:05", 0x829D: 2.8, 0x8827: 200}
    exif[0x8769] |= {int(tag[1:], 16): value for tag, value in more.items()}
    exif[0x8825] = {1: "S", 2: (48.0, 30.0, 0.0)}
    return exif


def camera_exif(**more):
    return camera_tags(**more).tobytes()


def described(packet):
    root = ElementTree.fromstring(packet)
    return {name.split("}")[-1]: value for node in root.iter() for name, value in node.items()}


def assert_kept(image, packet):
    exif = image.getexif()
    assert exif[0x010F] == "Maker" and exif[0x013B].encode("latin-1") == ARTIST
    assert exif.get_ifd(0x8769)[0x9003] == "2020:01:02 03:04:05"
    assert exif.get_ifd(0x8825)[2] == (48, 30, 0) and exif.get(0x0112, 1) == 1
    assert described(packet).items() >= {"Rating": "4", "Label": "Zoë\n& co"}.items()


@pytest.mark.parametrize("source", ["TIFF", "HEIC", "PNG", "WEBP", "AVIF"])
@pytest.mark.parametrize("name", ["o.avif", "o.png", "o.jpg"])
def test_exif_and_xmp_reach_every_screen_format(expand, path, pixels, source, name):
    if source == "HEIC":
        data = heic(pixels, exif=camera_exif(), xmp=xmp(RATED))
    elif source == "PNG":
        data = png(
            pixels, eXIf=camera_exif()[6:], iTXt=b"XML:com.adobe.xmp" + bytes(5) + xmp(RATED)
        )
    elif source == "TIFF":
        data = save(pixels, source, tiffinfo=dict(camera_tags()) | {700: xmp(RATED)})
    else:
        data = save(pixels, source, exif=camera_tags(), xmp=xmp(RATED))
    path.write_bytes(data)
    expand(path, path.with_name(name))
    with Image.open(path.with_name(name)) as image:
        assert image.size == pixels.shape[:2]
        assert_kept(image, image.info["xmp"])


def test_exr_gets_attributes_and_hands_them_on(expand, path, pixels):
    path.write_bytes(save(pixels, "JPEG", exif=camera_exif(), xmp=xmp(RATED)))
    expand(path, exr := path.with_name("o.exr"))
    header = dict(OpenEXR.File(str(exr)).header())
    assert (header["cameraMake"], header["capDate"]) == ("Maker", "2020:01:02 03:04:05")
    numbers = [header[name] for name in ("aperture", "isoSpeed", "latitude")]
    assert numbers == pytest.approx([2.8, 200, -48.5])
    assert described(header["xmp"])["Rating"] == "4"
    expand(exr, path.with_name("o.avif"))
    with Image.open(path.with_name("o.avif")) as image:
        assert image.size == pixels.shape[:2]
        assert_kept(image, image.info["xmp"])


@pytest.mark.parametrize("name", ["o.png", "o.tif"])
def test_16_bit_results_keep_their_metadata(read, path, name):
    deep = np.random.default_rng(0).integers(0, 65536, (5, 7, 4), np.uint16)
    text = b"XML:com.adobe.xmp" + bytes(5) + xmp(RATED)
    write_photo(target := path.with_name(name), read(png(deep, eXIf=camera_exif()[6:], iTXt=text)))
    found = tifffile.imread(target) if name == "o.tif" else imagecodecs.imread(target)
    np.testing.assert_array_equal(found, np.rot90(deep, -1))
    with Image.open(target) as image:
        assert_kept(image, image.info["xmp"])


def test_a_maker_note_stays_where_its_offsets_expect_it(read, path, pixels):
    exif = camera_exif(x927C=b"Canon" * 50)[6:]
    write_photo(target := path.with_name("o.webp"), read(png(pixels, eXIf=exif)))
    assert read_photo(target).exif.index(b"Canon" * 50) == exif.index(b"Canon")


@pytest.mark.parametrize("bulk", ["maker note", "thumbnail", "comment"])
@pytest.mark.parametrize("command", ["expand", "save"])
def test_exif_that_is_too_long_for_a_jpeg_loses_only_its_bulk(
    expand, read, path, pixels, bulk, command
):
    more = {"maker note": {"x927C": bytes(190_000)}, "comment": {"x9286": bytes(190_000)}}
    exif = camera_exif(**more.get(bulk, {}))[6:] + bytes(190_000 * (bulk == "thumbnail"))
    photo = read(png(pixels, eXIf=exif, iTXt=b"XML:com.adobe.xmp" + bytes(5) + xmp(RATED)))
    target = path.with_name("o.jpg")
    expand(path, target) if command == "expand" else write_photo(target, photo)
    with Image.open(target) as image:
        assert_kept(image, image.info["xmp"])


def test_xmp_that_is_too_long_for_a_jpeg_goes_into_an_extension(expand, read, path, pixels):
    history = "<xmp:History>" + "é" * 90_000 + "</xmp:History>"
    read(pixels, "WEBP", xmp=xmp(RATED, history))
    expand(path, target := path.with_name("o.jpg"))
    with Image.open(target) as image:
        first = described(image.info["xmp"])
        pieces = [x[35:] for _, x in image.applist if x.startswith(b"http://ns.adobe.com/xmp/ext")]
    whole = b"".join(piece[40:] for piece in pieces)
    assert first["HasExtendedXMP"] == hashlib.md5(whole).hexdigest().upper()
    assert (first["Rating"], first["Version"]) == ("4", "1.0") and history.encode() in whole
    assert struct.unpack_from(">II", pieces[0], 32) == (len(whole), 0)
    assert light_in(target).shape == pixels.shape
    expand(target, path.with_name("o.png"))
    with Image.open(path.with_name("o.png")) as image:
        assert history.encode() in image.info["xmp"] and "Version" not in described(
            image.info["xmp"]
        )


STALE = [
    xmp(f'{HDRGM} hdrgm:Version="1.0" {RATED}'),
    xmp(f"{HDRGM} {RATED}", "<hdrgm:Version>1.0</hdrgm:Version>").replace(b"hdrgm", b"gm"),
    xmp(
        f'{RATED} xmlns:C="http://ns.google.com/photos/1.0/container/"'
        ' xmlns:GCamera="http://ns.google.com/photos/1.0/camera/" GCamera:MotionPhoto="1"',
        "<C:Directory><rdf:Seq><rdf:li/></rdf:Seq></C:Directory>",
    ),
    xmp(RATED)[36:-12] + b"\0\0",
    xmp(RATED).decode().encode("latin-1"),
]


@pytest.mark.parametrize("packet", STALE, ids=range(len(STALE)))
def test_only_one_description_speaks_of_the_gain_map(expand, read, path, pixels, packet):
    """Skia reads the first that declares the namespace, below a root that is x:xmpmeta."""
    read(pixels, "JPEG", xmp=packet)
    target = path.with_name("o.jpg")
    assert not expand(path, target)
    with Image.open(target) as image:
        found = image.info["xmp"]
    root = ElementTree.fromstring(found)
    assert root.tag == "{adobe:ns:meta/}xmpmeta" and described(found)["Label"] == "Zoë\n& co"
    assert root[0][0].get("{http://ns.adobe.com/hdr-gain-map/1.0/}Version") == "1.0"
    assert found.count(b"hdr-gain-map") == 1 and found.count(b":Directory>") == 2
    assert b"MotionPhoto" not in found


def test_xmp_that_is_not_xml_is_dropped_with_a_remark(expand, read, path, pixels):
    read(pixels, "JPEG", xmp=xmp(RATED)[:-30])
    (remark,) = expand(path, target := path.with_name("o.jpg"))
    assert "XMP is malformed" in remark and light_in(target).shape == pixels.shape


@pytest.mark.parametrize("kind", ["RGB", "4:4:0", "4:1:1", "4:2:0", "long EXIF", "grey profile"])
def test_libultrahdr_decodes_the_result_of_any_jpeg(expand, read, path, coffee, kind):
    picture = np.ascontiguousarray(coffee[100:201, 200:351])
    data = save(picture, "JPEG", keep_rgb=kind == "RGB")
    if kind.startswith("4:"):
        data = imagecodecs.jpeg8_encode(picture, 90, subsampling=kind.replace(":", ""))
    elif kind == "long EXIF":
        exif = camera_exif(x927C=bytes(150_000))[6:].replace(b"\x01\x12\0\3\0\0\0\1\0\6", bytes(10))
        for start in (120_000, 60_000, 0):
            data = with_segment(data, 0xE1, b"Exif\0\0" + exif[start : start + 60_000])
    elif kind == "grey profile":
        data = save(picture, "JPEG", icc_profile=imagecodecs.cms_profile("gray", gamma=2.0))
    before = read(data).pixels
    expand(path, target := path.with_name("o.jpg"))
    assert light_in(target).shape == before.shape
    assert (
        np.abs(np.asarray(Image.open(io.BytesIO(target.read_bytes()))) - before.astype(int)).mean()
        < 2
    )


def test_a_side_that_libultrahdr_refuses_is_mentioned(expand, tmp_path):
    assert not expand(np.zeros((8, 8192), np.uint8), tmp_path / "o.jpg")
    assert light_in(tmp_path / "o.jpg").shape == (8, 8192, 3)
    (remark,) = expand(np.zeros((8, 8193), np.uint8), tmp_path / "o.jpg")
    assert "8193x8" in remark and "8192" in remark


@pytest.mark.parametrize("ending", [b"\xff\xe1\x40\0cut", b"\xff\xe1\x01", b"\xff\xe1"])
def test_a_segment_that_is_cut_short_does_not_swallow_the_gain_map(
    expand, read, path, pixels, ending
):
    """Found by fuzzing."""
    before = read(save(pixels, "JPEG")[:-2] + ending).pixels
    expand(path, target := path.with_name("o.jpg"))
    after = read_photo(target)
    assert after.gain_map and light_in(target).shape == pixels.shape
    np.testing.assert_array_equal(after.pixels, before)
