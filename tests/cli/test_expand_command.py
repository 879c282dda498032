import io
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import cv2
import imagecodecs
import numpy as np
import OpenEXR
import pytest
from photo_builders import light_in
from PIL import Image

from gunet_jax.itmo.baselines.operators import inverse_srgb
from gunet_jax.media.color.profiles import profile_of
from gunet_jax.media.color.spaces import from_code_points
from gunet_jax.media.hdr import read_hdr
from gunet_jax.media.photo import read_photo

XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4"/>'
    b"</rdf:RDF></x:xmpmeta>"
)


@pytest.fixture(autouse=True)
def with_a_photo(in_an_empty_folder, sample_photos, monkeypatch, itmo):
    monkeypatch.setattr("gunet_jax.cli.expand.load_expander", lambda name: itmo)
    shutil.copy(sample_photos / "rocket.jpg", "a.jpg")


def screen_nits(path):
    return 203 * light_in(path)


def test_scene_formats_hold_the_python_calls_light(gunet, itmo, tmp_path, rocket):
    Image.fromarray(rocket).save("a.jpg")
    light = itmo(read_photo(tmp_path / "a.jpg").pixels)
    assert gunet("expand", "a.jpg", "-o", "x/b.EXR") == (0, "", [])
    assert gunet("expand", "a.jpg", "-o", "x", "--format", "hdr")[0] == 0
    np.testing.assert_allclose(read_hdr(tmp_path / "x/b.EXR"), light, rtol=1e-3, atol=1e-6)
    assert (np.abs(read_hdr(tmp_path / "x/a.hdr") - light).max(-1) <= light.max(-1) / 100).all()


@pytest.mark.parametrize("peak", [400, 1000])
def test_screen_formats_agree_keep_the_look_and_respect_the_peak(gunet, tmp_path, coffee, peak):
    photo = np.minimum(coffee * 1.3, 255).astype(np.uint8)
    Image.fromarray(photo).save("in.jpg", quality=97, subsampling=0)
    sdr = 203 * np.asarray(inverse_srgb(read_photo(tmp_path / "in.jpg").pixels))
    for name in ("o.png", "o.avif", "o.jpg"):
        assert gunet("expand", "in.jpg", "-o", name, "--peak-nits", peak)[0] == 0
    exact = screen_nits(tmp_path / "o.png")
    shadows = sdr.max(axis=-1) < 8
    np.testing.assert_allclose(exact[shadows], sdr[shadows], rtol=0.01, atol=0.03)
    assert 280 < exact.max() <= peak * 1.002
    for name in ("o.avif", "o.jpg"):
        assert np.abs(screen_nits(tmp_path / name) - exact).mean() < 0.04 * exact.mean()
    assert b"cICP\x09\x10\x00\x01" in (tmp_path / "o.png").read_bytes()
    assert b"nclx\0\x09\0\x10\0\x09\x80" in (tmp_path / "o.avif").read_bytes()


@pytest.mark.parametrize("progressive", [False, True])
def test_ultra_hdr_keeps_the_original_and_its_metadata(gunet, tmp_path, rocket, progressive):
    exif, profile = Image.Exif(), profile_of(from_code_points(12, 13))
    exif[0x0112], exif[0x010F] = 6, "Camera maker"
    Image.fromarray(rocket).save(
        "in.jpg", exif=exif, xmp=XMP, icc_profile=profile, progressive=progressive
    )
    assert gunet("expand", "in.jpg", "-o", "out.jpg")[0] == 0
    original, data = (tmp_path / "in.jpg").read_bytes(), (tmp_path / "out.jpg").read_bytes()
    assert original[original.index(b"\xff\xda") :] in data
    image = Image.open(io.BytesIO(data))
    assert dict(image.getexif()) == dict(exif) and image.info["icc_profile"] == profile
    described = {
        k.split("}")[1]: v
        for e in ElementTree.fromstring(image.info["xmp"]).iter()
        for k, v in e.items()
    }
    assert (described["Rating"], described["Version"]) == ("4", "1.0")
    entry = image._getmp()[0xB002][1]
    gain_map = data[image.info["mpoffset"] + entry["DataOffset"] :]
    assert len(gain_map) == entry["Size"] == int(described["Length"])
    stored = np.asarray(Image.open(io.BytesIO(gain_map)))
    assert stored[rocket.min(axis=-1) > 240].mean() > 20 * stored.mean()
    # Either description alone must give libultrahdr the same picture.
    xmp_only, iso_only = (
        data.replace(b"urn:iso", b"urn:xxx"),
        data.replace(b"/xap/1.0/\0", b"/xxx/1.0/\0"),
    )
    np.testing.assert_allclose(*map(imagecodecs.ultrahdr_decode, (xmp_only, iso_only)), rtol=1e-2)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("in.jpg", "L"),
        ("in.jpg", "CMYK"),
        ("in.webp", "RGB"),
        ("in.png", "RGB"),
        ("in.avif", "RGB"),
    ],
)
def test_a_new_base_decodes_and_keeps_the_metadata(gunet, tmp_path, rocket, name, mode):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 8, "Camera maker"
    Image.fromarray(rocket[300:]).convert(mode).save(name, exif=exif, xmp=XMP)
    assert gunet("expand", name, "-o", "out.jpg")[0] == 0
    before, after = read_photo(tmp_path / name), read_photo(tmp_path / "out.jpg")
    assert np.abs(after.pixels.astype(int) - before.pixels).mean() < 2
    assert b"Camera maker" in after.exif and (name == "in.png" or b'Rating="4"' in after.xmp)
    assert screen_nits(tmp_path / "out.jpg").max() > 250


@pytest.mark.parametrize("extension", ["exr", "hdr", "jpg", "avif", "png"])
def test_tiny_images_convert_and_results_are_not_expanded_twice(gunet, extension):
    Image.new("L", (1, 1), 255).save("dot.bmp")
    assert gunet("expand", "dot.bmp", "-o", f"once.{extension}")[0] == 0
    status, _, (line,) = gunet("expand", f"once.{extension}", "-o", "twice.exr")
    assert status == 0 and "is HDR already" in line
    once, twice = read_hdr(Path(f"once.{extension}")), read_hdr(Path("twice.exr"))
    np.testing.assert_allclose(twice, once, rtol=2e-3)


def test_alpha_is_kept(gunet, rocket):
    alpha = np.broadcast_to(np.arange(640) // 4, (427, 640)).astype(np.uint8)
    Image.fromarray(np.dstack([rocket, alpha])).save("in.png")
    for name in ("o.png", "o.exr"):
        assert gunet("expand", "in.png", "-o", name) == (0, "", [])
    assert "transparency was left out" in gunet("expand", "in.png", "-o", "o.jpg")[2][0]
    np.testing.assert_array_equal(cv2.imread("o.png", -1)[..., 3] // 257, alpha)
    np.testing.assert_allclose(
        OpenEXR.File("o.exr").channels()["RGBA"].pixels[..., 3], alpha / 255, atol=1e-3
    )


def test_a_batch_names_bad_files_and_carries_on(gunet, tmp_path):
    data = (tmp_path / "a.jpg").read_bytes()
    for name, content in {
        "a.png": data,
        "b c.JPG": data,
        "cut.jpg": data[:9000],
        "empty.png": b"",
        ".DS_Store": b"x",
        "notes.txt": b"x",
    }.items():
        (tmp_path / name).write_bytes(content)
    status, _, lines = gunet("expand", ".", "missing.jpg", "-o", "out")
    assert status == 1
    assert sorted(line.split(": ")[1] for line in lines) == [
        ".",
        "a.png",
        "cut.jpg",
        "empty.png",
        "missing.jpg",
    ]
    assert sorted(os.listdir("out")) == ["a.exr", "b c.exr"]


def test_nothing_is_overwritten_unasked_and_inputs_never(gunet, tmp_path):
    original = (tmp_path / "a.jpg").read_bytes()
    (tmp_path / "old.exr").write_text("mine")
    os.symlink("a.jpg", "link.jpg")
    assert "--overwrite" in gunet("expand", "a.jpg", "-o", "old.exr")[2][0]
    assert (tmp_path / "old.exr").read_text() == "mine"
    assert gunet("expand", "a.jpg", "-o", "old.exr", "--overwrite")[0] == 0
    for target in (
        ["a.jpg"],
        ["link.jpg"],
        [".", "--format", "ultrahdr"],
        ["b.exr", "--preview", "a.jpg"],
    ):
        assert "is an input" in gunet("expand", "a.jpg", "--overwrite", "-o", *target)[2][0]
    assert (tmp_path / "a.jpg").read_bytes() == original


@pytest.mark.parametrize("name", ["o.exr", "o.hdr", "o.jpg"])
def test_a_failed_write_gives_one_line_and_keeps_the_old_file(gunet, tmp_path, name):
    gunet("expand", "a.jpg", "-o", name)
    before, limits = (tmp_path / name).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) - 100, limits[1]))
    try:
        status, _, (line,) = gunet("expand", "a.jpg", "-o", name, "--overwrite")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1 and name in line
    assert (tmp_path / name).read_bytes() == before and sorted(os.listdir()) == ["a.jpg", name]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "x.gif"], "must end in"),
        (["-o", "x.exr", "--format", "png"], "contradicts"),
        (["-o", "x.png", "--peak-nits", "100"], "--peak-nits"),
        (["-o", "x.png", "--strength", "2.5"], "--strength"),
        (["b.jpg", "-o", "x.exr"], "need a folder"),
    ],
)
def test_bad_flags_are_named(gunet, arguments, cause):
    status, _, (line,) = gunet("expand", "a.jpg", *arguments)
    assert status == 1 and cause in line


def test_help_imports_no_array_library(request):
    command = [sys.executable, "-X", "importtime", "-m", "gunet_jax.cli", "expand", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=request.config.rootpath)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "--peak-nits" in result.stdout and "argparse" in imported
    assert not {"jax", "numpy"} & imported
