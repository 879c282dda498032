import jax
import numpy as np
import pytest
from PIL import Image, ImageDraw

import gunet_jax
from gunet_jax.errors import InputError
from gunet_jax.inference.tiles import map_tiles
from gunet_jax.itmo.baselines.operators import inverse_srgb
from gunet_jax.itmo.data.scenes import generate_scene
from gunet_jax.itmo.evaluation.conditions import RELEASE_CONDITIONS, make_inputs
from gunet_jax.itmo.evaluation.protocols import release_scores
from gunet_jax.metrics.spectral import checkerboard_score
from gunet_jax.ops.color import luminance
from gunet_jax.zoo.loading import SHIPPED


def rise(light, photo):
    return (luminance(light) / (luminance(np.asarray(inverse_srgb(photo))) + 1e-6))[..., 0]


@pytest.mark.parametrize("name", ["itmo", "itmo-paper"])
def test_mid_tones_keep_their_brightness_and_lamps_rise(name, rocket):
    light = gunet_jax.load(name)(rocket)
    assert (light.shape, light.dtype) == (rocket.shape, np.float32)
    middle = (rocket[..., 1] > 60) & (rocket.max(axis=-1) < 200)
    assert np.median(rise(light, rocket)[middle]) == pytest.approx(1, abs=0.12)
    assert np.median(light[rocket.min(axis=-1) > 250]) > 1.2
    assert SHIPPED[name].stat().st_size < 8e6


def test_itmo_paper_is_the_papers_network():
    assert gunet_jax.load("itmo-paper").num_params == 1_672_534


def test_itmo_beats_plain_linearisation_on_scenes_that_it_never_saw(itmo):
    models = {"itmo": itmo, "srgb": gunet_jax.load("srgb"), "gamma": gunet_jax.load("gamma")}
    totals = dict.fromkeys(models, 0)
    for seed in range(4):
        truth = generate_scene(seed)
        for photo in map(make_inputs(truth, seed).get, RELEASE_CONDITIONS):
            for name, model in models.items():
                totals[name] += release_scores(model(photo), truth, photo)["pu21_psnr"] / 12
    assert totals["itmo"] > max(totals["srgb"], totals["gamma"]) + 1


def test_a_lamp_rises_more_than_white_china(itmo, rocket, coffee):
    lamps = rise(itmo(rocket), rocket)[rocket.min(axis=-1) > 250]
    china = rise(itmo(coffee), coffee)[(coffee.min(axis=-1) > 200) & (coffee.max(axis=-1) < 250)]
    assert np.median(lamps) > 1.2 * np.median(china)


def test_itmo_adds_no_periodic_peaks(itmo, coffee):
    bright = np.minimum(coffee * 1.6, 255).astype(np.uint8)
    assert checkerboard_score(itmo(bright) ** (1 / 2.2)) < checkerboard_score(bright) + 1


def test_a_grey_ramp_stays_grey_and_in_order(itmo):
    picture = Image.linear_gradient("L").resize((300, 400))
    ImageDraw.Draw(picture).rectangle((0, 0, 40, 399), 128)
    column = itmo(np.asarray(picture))[:, 200]
    assert (np.diff(luminance(column)[:, 0]) > -1e-2 * column[1:, 1]).all()
    np.testing.assert_allclose(column[40:, 0], column[40:, 2], rtol=1e-5)


@pytest.mark.parametrize("size", [(1, 1), (1, 700), (301, 2)])
@pytest.mark.parametrize("value", [0, 128, 255])
def test_flat_images_of_any_size_keep_their_brightness(itmo, size, value):
    photo = np.full((*size, 3), value, np.uint8)
    np.testing.assert_allclose(itmo(photo), inverse_srgb(photo), rtol=0.6, atol=1e-4)


@pytest.mark.parametrize("name", ["itmo", "gamma"])
def test_a_lone_star_on_black_stays_bright(name):
    sky = np.zeros((427, 640, 3), np.uint8)
    sky[0, 0] = 255
    light = gunet_jax.load(name)(sky)
    assert light[0, 0, 1] > 0.9 and light[200, 300, 1] < 0.02


def test_every_type_gives_the_same_light(itmo, rocket):
    expected = itmo(rocket)
    for photo in (rocket.astype(">u2") * 257, rocket / 255):
        np.testing.assert_allclose(itmo(photo), expected, rtol=2e-3)


@pytest.mark.parametrize(
    "photo",
    [
        np.ones((3, 8, 8)),
        np.ones((0, 4, 3)),
        np.full((4, 4, 3), 255.0),
        np.full((4, 4, 3), np.nan),
        np.ones((4, 4, 3), int),
    ],
)
def test_what_is_not_a_photo_is_refused(itmo, photo):
    with pytest.raises(InputError, match="photo must"):
        itmo(photo)


def test_tiles_are_told_where_they_are():
    image = np.indices((700, 1001)).transpose(1, 2, 0)
    places = map_tiles(lambda _, *place: np.stack(np.meshgrid(*place, indexing="ij"), -1), image)
    np.testing.assert_array_equal(places, image)
    np.testing.assert_array_equal(map_tiles(lambda tile, *_: tile, image), image)


@pytest.mark.parametrize("name", ["itmo", "itmo-paper"])
def test_a_new_size_compiles_nothing(name, rocket, caplog):
    model = gunet_jax.load(name)
    model(rocket)
    with jax.log_compiles():
        model(rocket[:391, :555] if name == "itmo-paper" else rocket[:333, :555])
        assert not caplog.records
        jax.jit(lambda x: x + 1)(0)
        assert caplog.records


@pytest.mark.parametrize("name", ["itmo", "itmo-paper"])
def test_apply_gives_what_calls_give_and_has_gradients(name, rocket, coffee):
    model = gunet_jax.load(name)
    photos = np.stack([rocket[::20, ::24][:20, :24], coffee[::20, ::24][:20, :24]]) / np.float32(
        255
    )

    def brightness(variables, photos):
        light = model.apply(variables, photos)
        return light.sum(), light

    gradient = jax.jit(jax.grad(brightness, (0, 1), has_aux=True))
    (of_variables, of_photos), light = gradient(model.variables, photos)
    np.testing.assert_allclose(light, model(photos), rtol=2e-3, atol=1e-5)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves((of_variables, of_photos)))
    # Some heads serve only the screen, or are saturated on a photo that is plainly no page.
    assert np.mean([abs(x).max() > 0 for x in jax.tree.leaves(of_variables["params"])]) > 0.7
    assert (of_photos > 0).mean() > 0.5


def test_a_model_can_be_traced_as_it_is_and_bad_batches_are_named():
    curve, photos = gunet_jax.load("curve"), np.full((2, 4, 5, 3), 0.5, np.float32)
    np.testing.assert_allclose(jax.jit(jax.vmap(curve))(photos)[1], curve(photos[1]), rtol=1e-5)
    with pytest.raises(InputError, match="NxHxWx3"):
        curve.apply({}, photos[0])
    with pytest.raises(InputError, match="NumPy"):
        gunet_jax.load("kov").apply({}, photos)


def test_a_panorama_has_no_seam_at_its_wrap(itmo):
    rows, columns = np.indices((128, 256))
    sun = np.exp(-((rows - 40) ** 2 + np.minimum(columns + 0.5, 255.5 - columns) ** 2) / 400)
    scene = 0.3 + 3 * sun + 0.2 * np.sin((columns + 0.5) * np.pi / 128) ** 3
    light = itmo(np.clip(scene, 0, 1))
    before, across, after = np.abs(np.diff(np.log(light[:, [-2, -1, 0, 1]]), axis=1)).max(
        axis=(0, 2)
    )
    assert across <= max(before, after) + 0.005


def test_an_unknown_model_is_named(tmp_path):
    with pytest.raises(InputError, match=r"itmoo: not a workdir.*itmo-paper"):
        gunet_jax.load("itmoo")
    with pytest.raises(InputError, match="holds no checkpoint"):
        gunet_jax.load(tmp_path)
