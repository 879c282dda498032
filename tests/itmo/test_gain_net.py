import cv2
import jax
import numpy as np
import pytest

from configs.itmo import get_config
from gunet_jax.errors import InputError
from gunet_jax.itmo.data import local_tones
from gunet_jax.itmo.data.overlays import draw_overlays, is_page
from gunet_jax.itmo.data.scenes import generate_scene
from gunet_jax.itmo.data.views import pack
from gunet_jax.itmo.evaluation.local_operators import attenuate_gradients
from gunet_jax.itmo.evaluation.protocols import release_scores, screen_scores
from gunet_jax.itmo.gain_net import Prediction
from gunet_jax.itmo.gain_task import GainTask
from gunet_jax.itmo.loading import expander_for
from gunet_jax.itmo.networks import create_network
from gunet_jax.itmo.rendering import Curve, Maps, render
from gunet_jax.zoo.loading import find_weights


@pytest.fixture(scope="module")
def task():
    return GainTask(get_config("release+smoke"))


def test_rendering_by_hand():
    curve = Curve(white=0.8, matte=0.0, terms=np.zeros(6, np.float32), black=0.0)
    maps = Maps(*np.zeros((9, 1, 3), np.float32))._replace(offset=0.5, near_white=1.0, white=2.0)
    planes = np.float32([[[0.4, 0.8, 0.4]], [[0.4, 0.8, 0.2]], [[0.4, 0.8, 0.2]]])
    middle, dark = np.exp(0.5) * 0.5**2.2, np.exp(0.5) * 0.25**2.2
    expected = [[middle] * 3, [np.exp(3)] * 3, [middle, dark, dark]]
    np.testing.assert_allclose(render(planes, curve, maps)[:, 0].T, expected, rtol=2e-3)


def test_tiles_give_what_the_network_was_trained_to_give(coffee):
    """With the settings of training stored beside the weights, the two differ only by a factor."""
    weights, photo = find_weights("itmo"), cv2.resize(coffee, (512, 512))
    weights.config["model"].update(cells=256)
    weights.config["model"]["pipeline"].update(cell=2, grain=1e-6)
    network = create_network(weights.config["model"])
    whole = jax.jit(network.apply)(weights.variables, photo[None] / np.float32(255)).light[0]
    ratio = expander_for(weights)(photo) / whole
    np.testing.assert_allclose(ratio, np.median(ratio), rtol=2e-3)


def test_validation_scores_the_pipeline_that_ships():
    weights = find_weights("itmo")
    config = get_config("release")
    config.data.update(generated_scenes=4, overlays=1)
    config.report.update(validation_views=1, validation_size=96)
    task = GainTask(config)
    ((truth, photos),), shipped = task.validation_views, expander_for(weights)
    scores = task.validate(weights.variables).scores
    for condition in ("camera", "aces"):
        expected = release_scores(shipped(photos[condition]), truth, photos[condition])
        assert scores[f"pu21_psnr_{condition}"] == pytest.approx(expected["pu21_psnr"], abs=1e-4)


def test_any_scene_gives_finite_examples_and_gradients(task):
    scenes = [np.zeros((1, 1, 3)), np.full((4, 8, 3), 6e4), generate_scene(0, (32, 64))]

    @jax.jit
    def draw(keys, pool):
        batch = jax.lax.map(lambda key: task.example(key, pool), keys)
        (photos,) = batch["inputs"]
        guess = Prediction(photos**2 + 1e-4, 0.0 * batch["page"], photos[..., 0])
        return batch, jax.grad(task.loss)(guess, batch)

    pool = pack(scenes, [1, 1, 2]), task.pool(0)[1]
    batch, gradient = draw(jax.random.split(jax.random.key(0), 192), pool)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves((batch, gradient)))
    page = np.asarray(batch["page"])
    assert page.any() and not gradient.light[page].any() and gradient.light[~page].any()
    assert (gradient.page[page] < 0).all() and (gradient.page[~page] > 0).all()


def test_settings_that_it_cannot_train_with_are_named():
    config = get_config("release")
    config.data.crop = 95
    with pytest.raises(InputError, match=r"even data\.crop"):
        GainTask(config)


def test_pyramid_blending_is_close_to_opencvs_exposure_fusion():
    scene = generate_scene(3, (128, 128))
    frames = np.float32([(scene * 2.0**stop).clip(0, 1) ** (1 / 2.2) for stop in (-3, -1, 1)])
    expected = cv2.createMergeMertens(0, 0, 1).process(list(255 * frames))
    weights = np.exp(-((frames - 0.5) ** 2).sum(axis=-1, keepdims=True) / 0.08) + 1e-12
    weights /= weights.sum(axis=0)
    fused = local_tones.blend_pyramids(*(np.moveaxis(x, -1, 1) for x in (frames, weights)))
    naive = (weights * frames).sum(axis=0)
    assert abs(np.moveaxis(fused, 0, -1) - expected).mean() < 0.1 * abs(naive - expected).mean()


def test_the_gradient_domain_shrinks_a_large_step_and_keeps_texture():
    texture = np.exp(0.03 * np.random.default_rng(0).normal(size=(128, 128)))
    light = (texture * np.where(np.arange(128) < 64, 1, 30))[..., None].repeat(3, -1)
    mapped = 2.2 * np.log(attenuate_gradients(light.astype(np.float32))[..., 1] / 255)
    assert 0.5 < mapped[:, 100:].mean() - mapped[:, :28].mean() < 0.7 * np.log(30)
    assert mapped[:, 100:].std() == pytest.approx(0.03, rel=0.25)


def test_the_screen_protocol_by_hand():
    plain, truth = np.full((2, 10, 10, 3), 0.48, np.float32)
    truth[0] = 100  # The screen clips this to 1000 / 203.
    scores = screen_scores(np.full_like(plain, 0.98), truth, plain)
    assert scores["rise"] == pytest.approx(1, abs=1e-4)
    assert scores["true_rise"] == pytest.approx(np.log2((1000 / 203 + 0.02) / 0.5), abs=1e-4)


def test_real_pages_are_told_from_skies_and_join_the_overlays(coffee):
    sky, backdrop = (
        np.pad(coffee, [*margins, (0, 0)], constant_values=255)
        for margins in ([(300, 0), (0, 0)], [(100, 0), (100, 100)])
    )
    assert is_page(backdrop) and not is_page(sky) and not is_page(coffee)
    pages, captions, skies = draw_overlays(7, 64, [np.full((9, 9, 3), 77, np.uint8)])
    assert (pages[6] == (77, 77, 77, 255)).all()
    assert 0 < (captions[..., 3] > 0).mean() < 0.2
    assert skies[:, 0, :, 3].any() and not skies[:, -1, :, 3].any()
