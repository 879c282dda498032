"""What the shipped `itmo` does to the kinds of picture that people have."""

import colorsys

import numpy as np
import pytest
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

import gunet_jax
from gunet_jax.errors import InputError
from gunet_jax.inference.tiles import map_tiles
from gunet_jax.itmo.baselines.operators import inverse_srgb
from gunet_jax.itmo.evaluation.protocols import release_scores, screen_scores
from gunet_jax.itmo.sequence import SequenceExpander
from gunet_jax.media.hdr import read_hdr
from gunet_jax.media.photo import read_8_bits, through_jpeg
from gunet_jax.ops.color import luminance


@pytest.fixture(params=["screen", "scene"])
def expand(request, itmo):
    return itmo.for_screen if request.param == "screen" else itmo


def grey(light):
    return luminance(np.asarray(light))[..., 0]


def stops(light, photo):
    return np.log2((grey(light) + 0.02) / (grey(inverse_srgb(photo)) + 0.02))


def scaled(photo, factor):
    return np.round(photo * factor).clip(0, 255).astype(np.uint8)


def font(size, weight="normal"):
    """A typeface that training never draws."""
    family = font_manager.FontProperties(family="DejaVu Sans", weight=weight)
    return ImageFont.truetype(font_manager.findfont(family), size)


def landscape(sky):
    """Trees and a field under a (480, 640, 3) sky; returns the photo and where the sky shows."""
    rng, (rows, columns) = np.random.default_rng(0), np.indices((480, 640))

    def clouds(sigma):
        noise = ndimage.gaussian_filter(rng.normal(size=rows.shape), sigma)
        return noise / noise.std()

    crowns = np.minimum(*(np.hypot(rows - y, columns - x) for y, x in [(190, 130), (220, 470)]))
    open_air = (crowns + 9 * clouds(3) + 9 * clouds(12) > 95) & (rows + 5 * clouds(6) < 280)
    shade = np.exp(0.25 * clouds(1) + 0.2 * clouds(4) + 0.2 * clouds(25) + rows / 900)
    land = shade[..., None] * np.array([55, 70, 40])
    cover = ndimage.gaussian_filter(open_air * 1.0, 0.6)[..., None]
    return scaled(land + cover * (sky - land), 1), cover[..., 0] > 0.999


@pytest.mark.parametrize(("white", "least"), [(255, 3), (240, 2.3)])
def test_lamps_shine_on_a_screen(itmo, rocket, white, least):
    shown = grey(itmo.for_screen(scaled(rocket, white / 255)))
    assert np.median(shown[rocket.min(axis=-1) > 250]) > least


@pytest.mark.parametrize("name", ["rocket", "coffee"])
def test_one_code_lower_changes_little(itmo, request, name):
    photo = request.getfixturevalue(name)
    for lower in (scaled(photo, 254 / 255), np.maximum(photo, 1) - 1):
        change = stops(itmo.for_screen(photo), photo) - stops(itmo.for_screen(lower), lower)
        assert abs(change).max() < 0.2


def test_lamps_rise_in_a_photo_whose_white_is_low(expand, rocket):
    photo = scaled(rocket, 230 / 255)
    assert np.median(stops(expand(photo), photo)[rocket.min(axis=-1) > 250]) > 1


def test_soft_lamps_that_never_reach_white_rise_on_a_screen(itmo):
    rows, columns = np.indices((400, 500))
    distance = np.minimum(*(np.hypot(rows - 150, columns - x) for x in (200, 270)))
    glow = 30 / (1 + (distance / 9) ** 2) ** 1.3 + 0.006
    photo = scaled((glow / (1 + glow))[..., None] ** (1 / 2.2) * np.array([246, 240, 220]), 1)
    assert stops(itmo.for_screen(photo), photo)[distance < 6].min() > 1.2


def test_a_photo_without_clipping_rises_on_a_screen_but_not_its_shadows(itmo, coffee):
    photo = scaled(coffee, 0.93)
    rise, brightness = stops(itmo.for_screen(photo), photo), grey(inverse_srgb(photo))
    assert np.median(rise[brightness > 0.6]) > 0.8
    assert rise.min() > -1e-4 and rise[brightness < 0.02].max() < 0.1


def on_a_backdrop(coffee):
    picture, hole = Image.new("RGB", (700, 600), "white"), Image.new("L", (600, 400))
    ImageDraw.Draw(hole).ellipse((75, 70, 480, 395), 255)
    ImageDraw.Draw(hole).ellipse((170, 15, 410, 220), 255)
    picture.paste(Image.fromarray(coffee), (60, 120), hole)
    return picture


def document(_):
    page = Image.new("RGB", (850, 1100), "white")
    line = "It was agreed that the minutes of the last meeting be taken as read.\n"
    ImageDraw.Draw(page).text((90, 110), line * 30, "black", font(18), spacing=9)
    return page


def screenshot(coffee):
    page = Image.new("RGB", (1280, 720), "white")
    ImageDraw.Draw(page).rectangle((0, 0, 1280, 50), "#2b579a")
    ImageDraw.Draw(page).text((60, 90), "Twelve plain words on a line\n" * 16, "black", font(22))
    page.paste(Image.fromarray(coffee), (600, 120))
    return page


@pytest.mark.parametrize("draw", [on_a_backdrop, document, screenshot])
def test_paper_stays_paper_and_has_no_halo(expand, coffee, draw):
    photo = np.asarray(draw(coffee))
    paper = grey(expand(photo))[photo.min(axis=-1) == 255]
    assert paper.min() > 0.99 and paper.max() < min(1.5, 1.1 * paper.min())


@pytest.mark.parametrize(("weight", "outline"), [("normal", 2), ("bold", 0)])
@pytest.mark.parametrize("name", ["rocket", "coffee"])
def test_subtitles_do_not_blaze(expand, request, name, weight, outline):
    frame = Image.fromarray(request.getfixturevalue(name)).resize((1280, 720))
    letters = Image.new("L", frame.size)
    text = {"xy": (640, 610), "text": "Where were you last night?", "font": font(40, weight)}
    ImageDraw.Draw(frame).text(**text, anchor="mm", stroke_width=outline, stroke_fill="black")
    ImageDraw.Draw(letters).text(**text, fill=255, anchor="mm")
    light = grey(expand(np.asarray(frame)))
    printed = light[np.asarray(letters) == 255]
    assert printed.min() > 0.99 and printed.max() < 1.1
    assert light.max() > 2


def test_print_draws_no_dark_band_across_a_bright_wall(itmo, coffee):
    frame = Image.fromarray(coffee).resize((960, 540))
    draw = ImageDraw.Draw(frame)
    draw.rectangle((200, 330, 760, 540), (228, 226, 220))
    draw.text(
        (480, 450), "Where were you?", "white", font(32), "mm", stroke_width=2, stroke_fill="black"
    )
    photo = np.asarray(frame)
    wall = grey(itmo.for_screen(photo))[400:500, 340:620][photo[400:500, 340:620, 0] == 228]
    assert wall.min() > 0.7 * wall.max() > 1


def test_a_subtitle_does_not_blaze_in_the_frame_where_it_appears(itmo, rocket):
    frame = Image.fromarray(rocket).resize((960, 540))
    bare, sequence = np.asarray(frame), SequenceExpander(itmo)
    ImageDraw.Draw(frame).text(
        (480, 440), "Where were you last night?", "white", font(32, "bold"), "mm"
    )
    sequence.renditions(bare)
    gain = map_tiles(sequence.renditions(np.asarray(frame)).screen_gain, np.asarray(frame))
    printed = (np.asarray(frame).min(axis=-1) == 255) & (bare.max(axis=-1) < 200)
    assert gain[printed].max() < 1.1 < gain.max()


@pytest.mark.parametrize("colour", [0, 255])
@pytest.mark.parametrize("bars", [(60, 60, 0, 0), (0, 0, 90, 90), (30, 110, 30, 30)])
def test_bars_and_borders_stay_put_and_leave_the_picture_alone(expand, coffee, bars, colour):
    top, bottom, left, right = bars
    framed = np.pad(coffee, [(top, bottom), (left, right), (0, 0)], constant_values=colour)
    light, inside = expand(framed), np.s_[top : top + 400, left : left + 600]
    np.testing.assert_allclose(light[inside], expand(coffee), rtol=2e-3, atol=1e-5)
    light[inside] = colour / 255
    np.testing.assert_allclose(light, colour / 255, atol=1e-5)


def test_a_clipped_sky_rises_evenly_up_to_the_trees(expand):
    photo, sky = landscape(np.full((480, 640, 3), 255))
    light, distance = grey(expand(photo)), ndimage.distance_transform_edt(sky)
    far = np.median(light[distance > 40])
    assert far > 1.6
    assert np.percentile(light[sky & (distance < 5)], 5) > 0.9 * far


@pytest.mark.parametrize("quality", [None, 75])
@pytest.mark.parametrize("top", [200, 235, 250])
def test_grain_and_steps_in_a_sky_barely_grow(expand, top, quality):
    noise = np.random.default_rng(1).normal(0, 2, (480, 640, 1))
    gradient = np.linspace(top - 30, top + 20, 480)[:, None, None] + np.array([-12, -5, 0])
    photo, sky = landscape(gradient + noise)
    photo = through_jpeg(photo, quality=quality) if quality else photo

    def grain(light):
        log = np.log(grey(light) + 1e-4)
        return (log - ndimage.gaussian_filter(log, 3))[
            ndimage.distance_transform_edt(sky) > 15
        ].std()

    assert grain(expand(photo)) < 1.6 * grain(inverse_srgb(photo))


def test_black_and_white_stays_so(expand, rocket):
    light = expand(rocket[..., 1])
    assert light.max() > 2
    np.testing.assert_allclose(light, light[..., :1].repeat(3, -1), rtol=1e-5)


def test_colours_keep_their_hue_and_near_white_gains_no_tint(expand, rocket):
    for photo in (rocket, landscape(np.full((480, 640, 3), (252, 250, 255)))[0]):
        before, after = np.asarray(inverse_srgb(photo)), expand(photo)
        bright = np.argwhere(photo.max(axis=-1) > 200)[::23]
        hsv = np.array(
            [[colorsys.rgb_to_hsv(*x[tuple(at)]) for at in bright] for x in (before, after)]
        )
        turn, coloured = (hsv[1, :, 0] - hsv[0, :, 0] + 0.5) % 1 - 0.5, hsv[0, :, 1] > 0.02
        assert abs(turn[coloured]).max() < 1 / 360
        assert hsv[1, hsv[0, :, 1] < 0.05, 1].max() < 0.07


@pytest.mark.parametrize("name", ["itmo", "curve", "lan"])
@pytest.mark.parametrize("call", ["for_screen", "__call__"])
def test_strength_runs_from_the_photo_as_it_is_to_twice_the_rise(name, call, coffee):
    expand = getattr(gunet_jax.load(name), call)
    np.testing.assert_allclose(expand(coffee, strength=0), inverse_srgb(coffee), atol=1e-5)
    half, full, double = (stops(expand(coffee, strength=s), coffee) for s in (0.5, 1, 2))
    mild = (full > 0.05) & (full < 0.6)
    assert np.median(half[mild] / full[mild]) == pytest.approx(0.5, rel=0.1)
    assert np.median(double[mild] / full[mild]) == pytest.approx(2, rel=0.1)
    with pytest.raises(InputError, match="strength"):
        expand(coffee, strength=float("nan"))


def test_a_higher_peak_never_dims_the_photo(itmo, rocket):
    peaks = (204, 400, 1000, 4000)
    shown = [itmo.for_screen(rocket, peak_nits=peak) for peak in peaks]
    assert (np.diff(shown, axis=0) > -1e-5).all()
    assert all(203 * x.max() <= peak * 1.0001 for x, peak in zip(shown, peaks, strict=True))


def real_pairs(folder, pattern):
    return [(read_8_bits(p), read_hdr(p.with_suffix(".exr"))) for p in sorted(folder.glob(pattern))]


def test_phones_and_photographers_are_matched_better_than_by_the_curve(itmo, shared):
    def means(model):
        pairs = real_pairs(shared / "data/hdr/real/screen", "*.jpg")
        scores = [
            screen_scores(model.for_screen(x), y, np.asarray(inverse_srgb(x))) for x, y in pairs
        ]
        return np.mean([list(score.values()) for score in scores], axis=0)

    curve, (psnr, rise, true_rise) = means(gunet_jax.load("curve")), means(itmo)
    np.testing.assert_allclose(curve, [24.48, 0.68, 1.37], atol=0.02)
    assert psnr > curve[0] and rise > 0.55 * true_rise


def test_real_cameras_light_is_recovered(itmo, shared):
    pairs = real_pairs(shared / "data/hdr/real/camera", "*.png")
    assert np.mean([release_scores(itmo(x), y, x)["pu21_psnr"] for x, y in pairs]) > 21
