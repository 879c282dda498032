"""The package inside another program."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from photo_builders import heic, light_in, relative_error, save
from PIL import Image

import gunet_jax
from gunet_jax.errors import InputError


def test_codecs_wait_for_a_file_and_pillow_is_left_as_it_was(tmp_path, pixels):
    (tmp_path / "a.heic").write_bytes(heic(pixels))
    code = f"""
import pathlib, sys, gunet_jax, gunet_jax.training.loop
from gunet_jax.media.hdr import read_hdr
from gunet_jax.media.photo import read_photo
gunet_jax.load("itmo")
codecs = {{"PIL", "imagecodecs", "imageio", "pillow_heif", "OpenEXR", "cv2"}}
print(sorted(codecs & set(sys.modules)))
from PIL import Image
limit = Image.MAX_IMAGE_PIXELS
read_photo(pathlib.Path({str(tmp_path / "a.heic")!r}))
print(Image.MAX_IMAGE_PIXELS == limit < 1e8, "HEIF" in Image.OPEN)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.splitlines() == ["[]", "True False"], result.stderr


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "AVIF", "BMP"])
def test_pillows_limit_does_not_refuse_a_photo(read, pixels, monkeypatch, kind):
    data = save(pixels, kind)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert read(data).pixels.shape == pixels.shape


@pytest.mark.parametrize("mode", ["P", "CMYK", "1", "YCbCr", "HSV", "RGBX"])
@pytest.mark.parametrize("name", ["gamma", "bicubic"])
def test_a_pillow_image_in_any_mode_gives_its_colours(pixels, name, mode):
    model, image = gunet_jax.load(name), Image.fromarray(pixels).convert(mode)
    wanted = model(np.asarray(image.convert("RGB")))
    np.testing.assert_array_equal(np.broadcast_to(model(image), wanted.shape), wanted)


@pytest.mark.parametrize("name", ["itmo", "gamma"])
def test_results_are_float32_in_a_program_that_enables_x64(pixels, tmp_path, name):
    model = gunet_jax.load(name)
    wanted = model(pixels)
    with jax.enable_x64():
        found, on_screen = model(pixels), model.for_screen(pixels, strength=0.5)
        gunet_jax.write_expanded(tmp_path / "a.hdr", pixels, model)
    assert found.dtype == on_screen.dtype == np.float32
    np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-6)
    assert relative_error(light_in(tmp_path / "a.hdr"), wanted) < 0.01


@pytest.mark.parametrize("suffix", [".exr", ".hdr", ".jpg", ".avif", ".png"])
def test_each_format_is_written_from_an_array(itmo, coffee, tmp_path, suffix):
    photo = coffee[100:164, 200:296] / np.float32(255)
    assert gunet_jax.write_expanded(str(tmp_path / f"a{suffix}"), photo, itmo, strength=1.5) == []
    wanted = (itmo if suffix in (".exr", ".hdr") else itmo.for_screen)(photo, strength=1.5)
    assert relative_error(light_in(tmp_path / f"a{suffix}"), wanted) < 0.03


def test_writing_refuses_its_own_input_and_unknown_formats(itmo, pixels, tmp_path):
    Image.fromarray(pixels).save(source := tmp_path / "a.jpg")
    with pytest.raises(InputError, match="never overwritten"):
        gunet_jax.write_expanded(source, source, itmo)
    with pytest.raises(InputError, match="must end in"):
        gunet_jax.write_expanded(tmp_path / "a.gif", pixels, itmo)
