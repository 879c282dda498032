import cv2
import numpy as np
import OpenEXR
import pytest

from gunet_jax.errors import InputError
from gunet_jax.media.codecs.exr import write_exr
from gunet_jax.media.codecs.radiance import write_radiance
from gunet_jax.media.hdr import read_hdr


def random_light(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 7, 8, 33, 130], 2)
    return (10 ** rng.uniform(-3, 4, (*shape, 1)) * rng.uniform(0.2, 1, (*shape, 3))).astype(
        np.float32
    )


@pytest.mark.parametrize("seed", range(12))
def test_what_is_written_reads_back(tmp_path, seed):
    light = random_light(seed)
    write_exr(tmp_path / "a.exr", light)
    np.testing.assert_allclose(read_hdr(tmp_path / "a.exr"), light, rtol=1e-3)
    write_radiance(tmp_path / "a.hdr", light)
    for found in (read_hdr(tmp_path / "a.hdr"), cv2.imread(tmp_path / "a.hdr", -1)[..., ::-1]):
        assert (np.abs(found - light) <= light.max(axis=-1, keepdims=True) / 128).all()


@pytest.mark.parametrize(("order", "scale"), [("<", b"-1.0"), (">", b"1.0")])
@pytest.mark.parametrize(("magic", "channels"), [(b"PF", 3), (b"Pf", 1)])
def test_pfm_in_either_byte_order(tmp_path, order, scale, magic, channels):
    light = np.arange(6.0 * channels).reshape(2, 3, channels)
    body = light[::-1].astype(f"{order}f4").tobytes()
    (tmp_path / "a.exr").write_bytes(b"%s\n3 2\n%s\n%s" % (magic, scale, body))
    np.testing.assert_array_equal(read_hdr(tmp_path / "a.exr"), np.broadcast_to(light, (2, 3, 3)))


def test_radiance_exposures_multiply_and_are_undone(tmp_path):
    header = b"#?RGBE\nEXPOSURE=2\nFORMAT=32-bit_rle_rgbe\nEXPOSURE= 4e0\n\n-Y 1 +X 1\n"
    (tmp_path / "a.hdr").write_bytes(header + bytes([128, 64, 32, 129]))
    np.testing.assert_allclose(read_hdr(tmp_path / "a.hdr"), [[[1 / 8, 1 / 16, 1 / 32]]], rtol=0.02)


def test_values_that_would_poison_a_loss_are_replaced(tmp_path):
    write_exr(tmp_path / "a.exr", np.array([[[np.nan, np.inf, -1], [-np.inf, 5, 2]]]))
    np.testing.assert_array_equal(read_hdr(tmp_path / "a.exr"), [[[0, 5, 0], [0, 5, 2]]])


def test_every_public_test_file_reads_or_says_why_not(shared):
    for path in (shared / "data/hdr/formats").glob("*.[ehp]*"):
        if path.name == "imagers_old-rle.hdr":
            with pytest.raises(InputError, match="before 1991"):
                read_hdr(path)
        else:
            light = read_hdr(path)
            assert light.shape[2] == 3 and light.min() >= 0 and 0 < light.max() < np.inf, path


def test_luminance_chroma_in_two_colour_spaces_is_one_picture(shared):
    a, b = (read_hdr(shared / "data/hdr/formats" / f"{name}_YC.exr") for name in ("Rec709", "XYZ"))
    assert np.abs(a - b).mean() < 0.02 * a.mean()
    assert np.ptp(a.mean(axis=(0, 1))) > 0.1 * a.mean()


def test_the_display_window_is_what_is_shown(shared):
    folder = shared / "data/hdr/formats"
    stored = OpenEXR.File(str(folder / "t07.exr")).channels()["RGB"].pixels
    padded, shifted = read_hdr(folder / "t07.exr"), read_hdr(folder / "t02.exr")
    np.testing.assert_array_equal(padded, np.pad(stored, [(40, 31), (40, 41), (0, 0)]))
    np.testing.assert_array_equal(shifted, np.pad(stored[1:, 1:], [(0, 1), (0, 1), (0, 0)]))


@pytest.mark.parametrize(
    "write", [write_exr, write_radiance, lambda p, x: p.write_bytes(cv2.imencode(".pfm", x)[1])]
)
def test_truncated_files_give_one_line_and_nothing_else(tmp_path, capfd, write):
    path = tmp_path / "a"
    write(path, np.random.default_rng(0).random((40, 40, 3), np.float32))
    data = path.read_bytes()
    for length in (0, 3, 30, *np.random.default_rng(0).integers(40, len(data) - 8, 8)):
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match=r"\A.*/a: .+\Z"):
            read_hdr(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("header", [b"PF\n90000 90000\n-1\n", b"#?RADIANCE\n\n-Y 90000 +X 90000\n"])
def test_a_huge_header_is_refused(tmp_path, header):
    (tmp_path / "a").write_bytes(header + bytes(100))
    with pytest.raises(InputError, match="limit"):
        read_hdr(tmp_path / "a")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "line", [b"PRIMARIES=0.7 0.3 0.2 0.7 0.15 0.06 0.31 0.33", b"EXPOSURE=1e-20"]
)
def test_the_largest_radiance_values_stay_finite(read, path, line):
    """Found by fuzzing."""
    photo = read(b"#?RGBE\n%s\n\n-Y 1 +X 2\n" % line + bytes([255, 0, 0, 255, 128, 128, 128, 129]))
    assert np.isfinite(read_hdr(path)).all() and photo.pixels.max() == 255


@pytest.mark.parametrize(
    "line", [b"PRIMARIES=1 1 1 1 1 1 1 1", b"PRIMARIES=0.6 x", b"EXPOSURE=auto"]
)
def test_a_senseless_radiance_header_line_is_ignored(read, path, line):
    read(b"#?RGBE\n%s\n\n-Y 1 +X 1\n" % line + bytes([128, 64, 32, 129]))
    np.testing.assert_allclose(read_hdr(path), [[[1, 0.5, 0.25]]], rtol=0.02)
