import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from gunet_jax.inference.tiles import map_tiles


@pytest.mark.parametrize("halo", [0, 12, 32, 170])
@pytest.mark.parametrize("shape", [(1, 1), (64, 65), (300, 141), (90, 1500)])
def test_tiles_reassemble_a_local_filter_exactly(shape, halo):
    """On these slopes, a window's maximum is at its very corner, so a halo cannot be any less."""
    slope = np.random.default_rng(0).random(shape).cumsum(0).cumsum(1)
    small = np.dstack([slope, -slope])
    large = small.repeat(2, 0).repeat(2, 1)

    def function(small, rows, columns, large):
        return ndimage.maximum_filter(small, 2 * halo + 1, axes=(0, 1)), large + 1

    found, expected = map_tiles(function, small, large, halo=halo), function(small, 0, 0, large)
    jax.tree.map(np.testing.assert_array_equal, found, expected)


@pytest.mark.parametrize(("halo", "most"), [(0, 1), (19, 7), (38, 7)])
def test_all_widths_share_a_few_sides(halo, most):
    shapes = set()
    for width in range(1, 1200, 23):
        map_tiles(
            lambda tile, *_: shapes.add(tile.shape) or tile, np.ones((1, width, 1)), halo=halo
        )
    assert len(shapes) <= most


def test_tiles_are_computed_with_the_callers_settings():
    seen = set()

    def function(tile, rows, columns):
        program = str(jax.make_jaxpr(jnp.dot)(tile[0, 0], tile[0, 0]))
        seen.add(("BF16_BF16_F32" in program, *jnp.zeros(1).devices()))
        return jnp.asarray(tile)

    device = jax.devices()[-1]
    precision = jax.default_matmul_precision("BF16_BF16_F32")
    with precision, jax.enable_x64(True), jax.default_device(device):
        assert map_tiles(function, np.ones((2, 2000, 1))).dtype == np.float64
    assert seen == {(True, device)}
