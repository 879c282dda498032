import numpy as np
import pytest

import gunet_jax
from gunet_jax.itmo.baselines import operators
from gunet_jax.ops.color import luminance

SHAPE = (60, 90)


def halves(left, right):
    return np.where(np.indices(SHAPE)[1] < 45, left, right).astype(np.float32)


@pytest.mark.parametrize("name", operators.OPERATORS)
def test_each_keeps_hue_order_and_mid_tones(name, coffee):
    photo, model = coffee[::4, ::4][:60, 30:120], gunet_jax.load(name)
    light, linear = model(photo), (photo / 255) ** 2.2
    assert np.isfinite(light).all() and light.min() >= 0
    grey, before = luminance(light).ravel(), luminance(linear).ravel()
    assert (
        grey[before > 0.6].mean()
        > grey[(before > 0.1) & (before < 0.3)].mean()
        > grey[before < 0.03].mean()
    )
    middle = (before > 0.08) & (before < 0.3)
    assert np.median(grey[middle] / before[middle]) == pytest.approx(1, abs=0.35)
    if name != "srgb":
        np.testing.assert_allclose(
            light[..., 0] * linear[..., 1], light[..., 1] * linear[..., 0], rtol=1e-3
        )
    for value in (0, 255):
        np.testing.assert_allclose(model(np.full_like(photo, value)), value / 255, rtol=0.25)


def test_landis_by_hand():
    result = operators.landis(np.array([[0.25, 0.5, 0.75, 1]]), peak=100)
    np.testing.assert_allclose(result, [[0.25, 0.5, 0.75 * 0.75 + 75 * 0.25, 100]])


def test_akyuz_by_hand():
    np.testing.assert_allclose(operators.akyuz(np.array([[0.2, 0.3, 0.6]])), [[0, 0.25, 1]])


def test_masia_raises_the_exponent_with_the_key():
    bright = np.full(SHAPE, 0.8, np.float32)
    bright[:, :9] = 0.1  # A key of 0.9.
    np.testing.assert_allclose(operators.masia(bright), bright ** (10.44 * 0.9 - 6.282), rtol=2e-3)
    dark = 0.9 - bright
    np.testing.assert_allclose(operators.masia(dark), dark, rtol=1e-4)


def test_kovaleski_boosts_clipped_regions_up_to_their_edges():
    grey = halves(0.5, 1)
    np.testing.assert_allclose(operators.kovaleski(grey, grey), halves(600.15 / 4, 1200), rtol=1e-4)


def test_huo_by_hand():
    expected = 0.5 * 2 ** (1 / 0.86)
    np.testing.assert_allclose(operators.huo(halves(0.5, 0.5)), expected, rtol=1e-4)


def test_rempel_stops_at_edges_and_passes_gentle_slopes():
    np.testing.assert_allclose(operators.rempel(halves(1, 1)), 4800, rtol=1e-4)
    np.testing.assert_allclose(operators.rempel(halves(0.2, 1))[:, :38], 240.24, rtol=1e-4)
    assert operators.rempel(halves(0.94, 1))[30, 35] > 2 * 0.94 * 1200


def test_median_cut_shares_the_power_equally():
    lights = operators.median_cut(np.ones((10, 20)), depth=1)
    assert [(power, column // 10) for _, column, power in lights] == [(100, 0), (100, 1)]


def test_banterle_inverts_reinhard_where_the_lights_are():
    grey = halves(0.1, 0.2)
    grey[20:30, 60:70] = 1
    result = operators.banterle(grey, white=50)
    assert result[20:30, 60:70].max() == pytest.approx(50, rel=0.01)  # W P / 2 x sqrt(4 / W^2) = P.
    np.testing.assert_allclose(result[:, :10], 0.1, rtol=0.01)
