import jax
import numpy as np
import pytest
from PIL import Image, ImageDraw

from gunet_jax.itmo.borders import find_picture
from gunet_jax.media.photo import through_jpeg


def framed(photo, rows, columns, colour):
    return np.pad(photo, [rows, columns, (0, 0)], constant_values=colour)


@pytest.mark.parametrize("colour", [0, 16, 255])
def test_a_frame_is_found_in_any_type_and_after_jpeg(coffee, colour):
    photo, box = framed(coffee, (37, 90), (21, 21), colour), [[37, 437], [21, 621]]
    for same in (photo, photo * np.uint16(257), photo / np.float32(255)):
        assert find_picture(same).tolist() == box
    assert jax.jit(find_picture)(photo).tolist() == box
    np.testing.assert_allclose(find_picture(through_jpeg(photo, quality=80)), box, atol=2)


def test_subtitles_may_stand_in_a_bar(coffee):
    frame = Image.fromarray(framed(coffee, (70, 70), (0, 0), 0))
    ImageDraw.Draw(frame).text(
        (300, 505), "I told you that we are not going", font_size=30, anchor="mm"
    )
    assert find_picture(np.asarray(frame)).tolist() == [[70, 470], [0, 600]]


def test_the_opposite_bar_places_one_that_merges_with_the_sky(coffee):
    photo = coffee.copy()
    photo[:60, :400] = 0
    assert find_picture(framed(photo, (50, 50), (0, 0), 0)).tolist() == [[50, 450], [0, 600]]


def test_a_sky_a_backdrop_and_a_blank_are_no_frames(coffee):
    rows, columns = np.indices(coffee.shape[:2])[..., None]
    cut_out = np.where(np.hypot(rows - 200, (columns - 300) / 1.5) < 170, coffee, 255)
    for photo in (framed(coffee, (90, 0), (0, 0), 255), cut_out, 0 * coffee, coffee[:1, :1]):
        assert find_picture(photo).tolist() == [[0, side] for side in photo.shape[:2]]
