import cv2
import jax
import numpy as np
import pytest
import skimage.data
from PIL import Image

import gunet_jax
from gunet_jax.errors import InputError
from gunet_jax.models.initial import random_variables
from gunet_jax.ops.resize import depth_to_space
from gunet_jax.refsr.data.bicubic import downscale, downscale_matrix, enlarge, trim
from gunet_jax.refsr.data.subjects import cases_of, subjects_in
from gunet_jax.refsr.loading import create_network
from gunet_jax.refsr.matching.merging import align, with_downscaled
from gunet_jax.refsr.network import GuidedSR
from gunet_jax.refsr.paper.network import PaperSR
from gunet_jax.refsr.scores import y_psnr
from gunet_jax.refsr.single_image import packed_bicubic
from gunet_jax.zoo.loading import SHIPPED, find_weights


@pytest.fixture(scope="module")
def truth():
    return skimage.data.astronaut()[:256, 100:356]


def seen_again(photo, degrees, zoom):
    side = round(len(photo) * zoom)
    turned = Image.fromarray(photo).resize((side, side), Image.Resampling.LANCZOS)
    return np.asarray(turned.rotate(degrees, Image.Resampling.BICUBIC, expand=True))


def test_our_bicubic_filters_are_pillows():
    rng = np.random.default_rng(0)
    large, small = rng.random((24, 36), np.float32), rng.random((9, 12), np.float32)
    np.testing.assert_allclose(
        downscale_matrix(24) @ large @ downscale_matrix(36).T, downscale(large), atol=1e-6
    )
    ours = depth_to_space(packed_bicubic(np.dstack([small] * 3)[None]), 4)[0, ..., 0]
    np.testing.assert_allclose(ours[8:-8, 8:-8], enlarge(small)[8:-8, 8:-8], atol=1e-5)


def test_the_score_gives_bicubic_its_published_figure(shared):
    truths = [
        trim(case.target.read()) for case in cases_of(subjects_in(shared / "data/sr/set5/hr"))
    ]
    assert np.mean([y_psnr(enlarge(downscale(t)), t) for t in truths]) == pytest.approx(
        28.43, abs=0.02
    )


@pytest.mark.parametrize(
    ("network", "with_reference"),
    [
        (GuidedSR(4, 4, blocks=2, trust_blocks=1), False),
        (GuidedSR(4, 4, blocks=1, trust_blocks=2), True),
        (PaperSR("scrambled", features=4, blocks=2), True),
    ],
    ids=["alone", "guided", "paper"],
)
def test_a_networks_reach_is_how_far_a_pixel_spreads(network, with_reference):
    """NaN marks every result that a pixel takes part in, however little."""
    small, large = np.zeros((1, 4, 64, 3), np.float32), np.zeros((1, 16, 256, 3), np.float32)
    # The guided filter samples a few pixels of the whole image, but not those of this column.
    small[:, :, 30] = large[:, :, 120:124] = np.nan
    others = [large, small, small[..., :1]] if isinstance(network, GuidedSR) else [large]
    inputs = [small, *others * with_reference]
    result = jax.jit(network.apply)(random_variables(network, inputs=inputs), *inputs)
    (reached,) = np.isnan(result.image).any(axis=(0, 1, 3)).nonzero()
    assert abs(reached - 30).max() == network.reach(with_reference=with_reference)


def test_alignment_is_good_to_a_fraction_of_a_pixel(truth):
    x, y = np.meshgrid(*[np.arange(256, dtype=np.float32)] * 2)
    bent = cv2.remap(truth, x + 3 * np.sin(y / 40), y + 2 * np.cos(x / 50), cv2.INTER_CUBIC)
    warped = align(downscale(truth), [seen_again(bent, 25, 1.3)]).warped
    half_a_pixel_off = cv2.remap(truth, x + 0.5, y, cv2.INTER_CUBIC)
    inner = np.s_[16:-16, 16:-16]
    assert y_psnr(warped[inner], truth[inner]) > y_psnr(half_a_pixel_off[inner], truth[inner])


@pytest.mark.parametrize(
    ("degrees", "zoom", "gain"), [(0, 1, 1), (90, 1, 1), (30, 3, 1), (-10, 0.8, 1), (5, 1, 0.4)]
)
def test_a_reference_helps_across_rotation_scale_and_exposure(refsr, truth, degrees, zoom, gain):
    reference = (gain * seen_again(truth, degrees, zoom)).astype(np.uint8)
    alone, helped = (y_psnr(refsr(downscale(truth), r), truth) for r in ([], [reference]))
    assert helped > alone + 3 and alone > y_psnr(enlarge(downscale(truth)), truth) + 1.5


def test_a_useless_reference_does_no_harm(refsr, truth, coffee):
    small = downscale(truth)
    alone = y_psnr(refsr(small), truth)
    noise = np.random.default_rng(0).integers(0, 256, truth.shape, np.uint8)
    for reference in (coffee, noise, 0 * truth, truth[:1, :1], truth[:2], small, enlarge(small)):
        assert y_psnr(refsr(small, [reference]), truth) > alone - 0.05


def test_several_references_each_give_their_part(refsr, truth, coffee):
    left, right = truth[:, :140], truth[:, 116:]
    one, both = (refsr.upscale(downscale(truth), r) for r in ([left], [left, coffee, right]))
    assert y_psnr(both.image, truth) > y_psnr(one.image, truth) + 2
    assert one.usage[:, :30].mean() > 0.4 and one.usage[:, 42:].max() == 0


def test_a_sharp_reference_beats_a_blurred_one_in_either_order(refsr, truth):
    sharp, blurred = seen_again(truth, 5, 1.1), cv2.GaussianBlur(truth, (0, 0), 2)
    best = y_psnr(refsr(downscale(truth), [sharp]), truth)
    for references in ([sharp, blurred], [blurred, sharp]):
        assert y_psnr(refsr(downscale(truth), references), truth) > best - 1


def test_what_only_the_reference_shows_leaves_no_ghost(refsr, truth, coffee):
    reference, place = truth.copy(), np.s_[60:150, 80:170]
    reference[place] = coffee[100:190, 200:290]
    alone, helped = (refsr(downscale(truth), r)[place] for r in ([], [reference]))
    assert y_psnr(helped, truth[place]) > y_psnr(alone, truth[place]) - 0.3


def test_a_real_second_view_helps(refsr):
    left, right = (x[:496, :740] for x in skimage.data.stereo_motorcycle()[:2])
    small = downscale(left)
    assert y_psnr(refsr(small, [right]), left) > y_psnr(refsr(small), left) + 1.5


def test_tiles_give_the_result_of_a_single_pass(refsr, coffee):
    truth = np.hstack([coffee[100:356]] * 3)[:, :1600]
    small = downscale(truth) / np.float32(255)
    aligned = with_downscaled(np.roll(truth, 1, 0), np.ones(small.shape[:2]))
    config, variables = find_weights("refsr")
    apply = jax.jit(create_network(config["model"]).apply)
    whole = depth_to_space(apply(variables, *(x[None] for x in (small, *aligned))).image[0], 4)
    np.testing.assert_allclose(refsr.render(small, aligned).image, whole.clip(0, 1), atol=1e-4)


def test_a_flat_colour_stays_exactly_flat(refsr):
    flat = np.full((20, 31, 3), (17, 130, 255), np.uint8)
    assert (refsr(flat, [flat.repeat(4, 0).repeat(4, 1)]) == flat[:1, :1]).all()


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 50, 3), (17, 16), (16, 61, 4), (20, 20, 2)])
def test_any_size_and_channels_come_back_four_times_as_large(refsr, truth, shape):
    small = np.dstack([downscale(truth)] * 2)[: shape[0], : shape[1], : (*shape, 1)[2]].reshape(
        shape
    )
    big = refsr(small, [truth])
    assert big.shape == (4 * shape[0], 4 * shape[1], *shape[2:]) and big.dtype == np.uint8


def test_deeper_types_are_kept_and_agree(refsr, truth):
    small = downscale(truth)
    deep, real = refsr(small.astype(np.uint16) * 257), refsr(small / 255)
    assert (deep.dtype, real.dtype) == (np.uint16, np.float32)
    np.testing.assert_allclose(deep / 257, refsr(small), atol=0.51)
    np.testing.assert_allclose(real, deep / 65535, atol=1e-4)


def test_what_transparency_hides_has_no_effect(refsr, truth):
    visible = np.hypot(*(np.indices((64, 64)) - 32))[..., None] < 25
    alpha = np.uint8(255) * visible
    kept, blacked = (
        refsr(np.dstack([c, alpha])) for c in (downscale(truth), downscale(truth) * visible)
    )
    np.testing.assert_array_equal(kept, blacked)
    np.testing.assert_allclose(
        kept[..., 3], enlarge(alpha[..., 0].astype(np.float32)).clip(0, 255), atol=0.51
    )


def test_bad_calls_are_refused(refsr, truth):
    with pytest.raises(InputError, match=r"references=\[photo\]"):
        refsr(downscale(truth), references=truth)
    with pytest.raises(InputError, match="past the limit"):
        refsr(np.zeros((1, 9000, 3), np.uint8))


def test_the_weights_are_small(refsr):
    assert SHIPPED["refsr"].stat().st_size < 8e6 and refsr.num_params > 0
    assert gunet_jax.load("bicubic").num_params == 0
