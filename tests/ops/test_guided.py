import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy import ndimage

import gunet_jax
from gunet_jax import box_filter, guided_filter, guided_upsample
from gunet_jax.ops.resize import resize_bilinear, resize_planes
from gunet_jax.ops.streamed import is_worth_streaming, without_streaming


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def exact_box(x, rows, columns):
    def total(x):
        x = ndimage.correlate1d(x, np.ones(2 * rows + 1), 0, mode="constant")
        return ndimage.correlate1d(x, np.ones(2 * columns + 1), 1, mode="constant")

    return total(x.astype(np.float64)) / total(np.ones(x.shape))


def exact_upsample(x, y, z, radius=None, eps=1e-3):
    x, y, z = (v.astype(np.float64) for v in (x, y, z))
    radii = [max((n - 1) // 2, 1) if radius is None else radius for n in y.shape[:2]]
    mean_y, mean_z, yy, yz = (exact_box(v, *radii) for v in (y, z, y * y, y * z))
    a = (yz - mean_y * mean_z) / (yy - mean_y**2 + eps)
    a, b = (cv2.resize(exact_box(v, *radii), x.shape[1::-1]) for v in (a, mean_z - a * mean_y))
    return np.atleast_3d(a) * x + np.atleast_3d(b)


def relative_error(result, expected):
    return np.abs(np.asarray(result, np.float64) - expected).max() / np.abs(expected).max()


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 9, 2), (61, 23, 3), (20, 261, 1)])
@pytest.mark.parametrize("radius", [0, 1, 8, 9, 21, 500])
def test_box_filter_is_the_mean_inside_the_image(shape, radius):
    x = noise(*shape)
    np.testing.assert_allclose(
        box_filter(x, radius=radius), exact_box(x, radius, radius), atol=2e-6
    )


@pytest.mark.parametrize("radius", [(2, 30), (150, 40)])
def test_one_bright_pixel_does_not_spoil_distant_windows(radius):
    x = 1e-3 + 1e-4 * noise(400, 300, 1)
    x[3, 3] = 1e9
    np.testing.assert_allclose(box_filter(x, radius=radius), exact_box(x, *radius), rtol=1e-5)


@pytest.mark.parametrize(
    ("high", "low", "radius"),
    [
        ((1, 1), (1, 1), None),
        ((3, 2), (2, 1), None),
        ((37, 91), (19, 46), None),
        ((420, 270), (210, 135), None),
        ((64, 40), (16, 10), 2),
        ((90, 50), (45, 25), 12),
    ],
)
@pytest.mark.parametrize("offset", [0, 30])
def test_guided_upsample_matches_float64(high, low, radius, offset):
    x, y, z = (noise(*s, 3, seed=i) + offset for i, s in enumerate((high, low, low)))
    result = np.asarray(guided_upsample(x, y, z, radius=radius))
    # Measured from the offset, which would otherwise hide any error.
    assert relative_error(result - offset, exact_upsample(x, y, z, radius) - offset) < 1e-3


@pytest.mark.parametrize("radius", [0, 1, 37, 300, 530])
def test_a_large_filter_matches_float64(radius):
    guide, source = noise(523, 512, 1) + 30, noise(523, 512, 1, seed=1)
    expected = exact_upsample(guide, guide, source, radius)
    assert relative_error(guided_filter(guide, source, radius=radius), expected) < 1e-3


def test_streaming_changes_no_result_or_gradient():
    x, y, z = noise(2, 700, 600, 1), noise(2, 512, 515, 1, seed=1), noise(2, 512, 515, 2, seed=2)
    z[:, 3, 3] = 1e9

    def upsample(*arrays):
        return guided_upsample(*arrays, radius=(9, 2))[..., 40:, :, :]

    def results():
        devices = jax.make_mesh((1,), ("batch",))
        split = jax.P("batch")
        sharded = jax.shard_map(upsample, mesh=devices, in_specs=split, out_specs=split)
        gradient = jax.grad(lambda y: (upsample(x[0], y, z[0]) ** 2).sum())(y[0])
        parts = jax.device_put((x, y, z), jax.NamedSharding(devices, split))
        return upsample(x, y, z), jax.vmap(upsample)(x, y, z), jax.jit(sharded)(*parts), gradient

    assert is_worth_streaming(z) == (jax.default_backend() == "cpu")
    with without_streaming():
        assert not is_worth_streaming(z)
        expected = results()
    for found, plain in zip(results(), expected, strict=True):
        assert relative_error(found, np.asarray(plain)) < 1e-5


def test_guided_filter_matches_opencv_away_from_borders(coffee, request):
    """The file holds a part of OpenCV 5.1's `ximgproc.guidedFilter(guide, source, 5, 1e-2)`."""
    guide, source = (coffee[:150, 200:290, i] / np.float32(255) for i in (1, 2))
    expected = np.load(request.config.rootpath / "tests/data/opencv-guided-filter.npy")
    result = guided_filter(guide[..., None], source[..., None], radius=5, eps=1e-2)
    np.testing.assert_allclose(result[10:-10:3, 10:-10:3, 0], expected, atol=1e-4)


@pytest.mark.parametrize("radius", [None, 1])
def test_gradients_match_finite_differences(radius):
    with jax.enable_x64():
        arrays = [
            jnp.float64(noise(*s, 2, seed=i)) for i, s in enumerate([(41, 8), (21, 4), (21, 4)])
        ]
        function = jax.jit(lambda *a: guided_upsample(*a, radius=radius))
        check_grads(function, arrays, order=1, modes=["rev"])


def test_batches_vmap_and_the_module_agree():
    x, y, z = noise(2, 14, 10, 3), noise(2, 7, 5, 3, seed=1), noise(2, 7, 5, 3, seed=2)
    expected = np.stack([exact_upsample(*one) for one in zip(x, y, z, strict=True)])
    assert relative_error(jax.vmap(guided_upsample)(x, y, z), expected) < 1e-5
    assert relative_error(gunet_jax.GuidedUpsample().apply({}, x, y, z), expected) < 1e-5


def test_bfloat16_loses_only_its_final_rounding():
    arrays = [
        jnp.bfloat16(noise(*s, 2, seed=i) + 4) for i, s in enumerate([(60, 44), (30, 22), (30, 22)])
    ]
    result = guided_upsample(*arrays)
    assert result.dtype == jnp.bfloat16
    assert relative_error(result, exact_upsample(*map(np.asarray, arrays))) < 2**-8


def test_a_flat_guide_with_tiny_eps_stays_finite():
    result = guided_filter(np.full((9, 9, 1), 7.3), np.full((9, 9, 3), 2.0), radius=2, eps=1e-12)
    np.testing.assert_allclose(result, 2, rtol=1e-6)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="H, W, C"):
        box_filter(np.ones((4, 4)), radius=1)
    with pytest.raises(ValueError, match="negative"):
        box_filter(np.ones((4, 4, 1)), radius=-1)
    with pytest.raises(ValueError, match="does not fit"):
        guided_upsample(np.ones((8, 8, 1)), np.ones((4, 4, 1)), np.ones((4, 5, 1)))


@pytest.mark.parametrize("size", [(14, 10), (13, 31), (4, 3)])
def test_bilinear_resizing_matches_opencv(size):
    x = noise(7, 5, 3)
    expected = cv2.resize(x, size[::-1])
    np.testing.assert_allclose(resize_bilinear(jnp.asarray(x), size), expected, atol=1e-5)
    np.testing.assert_allclose(resize_planes(x[..., 0], size), expected[..., 0], atol=1e-5)
