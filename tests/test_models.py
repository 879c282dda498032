import functools

import flax.linen as nn
import jax
import numpy as np
import pytest

from gunet_jax import UNet
from gunet_jax.inference.arrays import count_params
from gunet_jax.inference.strips import apply_in_strips
from gunet_jax.itmo.networks import create_network
from gunet_jax.itmo.restore import read_expandnet
from gunet_jax.models.blocks import Layers
from gunet_jax.models.expandnet import ExpandNet
from gunet_jax.models.fusion import TransposedConv

KEY = jax.random.key(0)


def random_variables(network, x):
    """Unlike `init`, gives biases and BatchNorm's statistics values that matter."""
    rng = np.random.default_rng(0)

    def draw(path, leaf):
        if path[-1].key in ("var", "scale"):
            return rng.uniform(0.5, 1.5, leaf.shape).astype(np.float32)
        spread = (leaf.shape[-1] / leaf.size) ** 0.5 if leaf.ndim > 1 else 0.2
        return rng.normal(0, spread, leaf.shape).astype(np.float32)

    return jax.tree.map_with_path(draw, jax.eval_shape(network.init, KEY, x))


def test_the_papers_network_has_its_parameter_count():
    assert count_params(jax.eval_shape(UNet().init, KEY, np.zeros((1, 8, 8, 3)))) == 1_671_860


@pytest.mark.parametrize("down", ["strided", "bilinear"])
@pytest.mark.parametrize("fuse", ["guided", "transposed", "nearest", "bilinear", "none"])
def test_every_pair_of_parts_keeps_any_size(down, fuse):
    network = UNet((4, 8), down, fuse, out_features=2, bottleneck=1, repeats=1)
    for size in [(1, 1), (13, 6)]:
        output, _ = jax.eval_shape(network.init_with_output, KEY, np.zeros((2, *size, 3)))
        assert output.shape == (2, *size, 2)


def test_an_unknown_part_is_named():
    with pytest.raises(ValueError, match=r"fuse must be one of .* got 'cubic'"):
        UNet(fuse="cubic").init(KEY, np.zeros((1, 4, 4, 3)))


def test_interleaved_convolutions_are_a_transposed_convolution():
    z = np.random.default_rng(0).normal(size=(1, 5, 4, 2)).astype(np.float32)
    ours = TransposedConv(3, Layers())
    variables = random_variables(ours, z)
    phases = variables["params"]["Conv_0"]["kernel"].reshape(2, 2, 2, 2, 2, 3)
    kernel = phases[:, :, :, ::-1, ::-1].transpose(0, 3, 1, 4, 2, 5).reshape(4, 4, 2, 3)
    params = {"kernel": kernel, "bias": variables["params"]["bias"]}
    expected = nn.ConvTranspose(3, (4, 4), (2, 2)).apply({"params": params}, z)
    np.testing.assert_allclose(ours.apply(variables, z), expected, atol=1e-5)


@pytest.mark.parametrize(("size", "tolerance"), [((91, 38), 1e-4), ((400, 301), 2e-3)])
def test_strips_give_the_plain_networks_result(coffee, size, tolerance):
    """Small maps get one cell a pixel, so any seam shows; large ones test the coarse grid."""
    network = UNet((8, 8), bottleneck=1)
    image = coffee[: size[0], : size[1]] / np.float32(255) - 0.5
    variables = random_variables(network, image)
    fast = jax.jit(functools.partial(apply_in_strips, network, strip_values=1))(variables, image)
    plain = jax.jit(network.apply)(variables, image)
    assert np.linalg.norm(fast - plain) < tolerance * np.linalg.norm(plain)
    assert np.abs(fast - plain).max() < 5 * tolerance * np.abs(plain).max()


def test_expandnet_reproduces_the_released_network(shared):
    example = np.load(shared / "peers/expandnet_example.npz")
    variables = read_expandnet(shared / "peers/expandnet.npz")
    output = jax.jit(ExpandNet().apply)(variables, example["input"][None])[0]
    np.testing.assert_allclose(output, example["output"], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "millions"), [("expandnet", 0.457), ("hdrcnn", 29.4), ("colornet", 42.17)]
)
def test_comparison_networks_have_their_size_and_keep_the_images(name, millions):
    init = functools.partial(create_network({"name": name}).init_with_output, train=True)
    output, variables = jax.eval_shape(init, KEY, np.zeros((1, 37, 50, 3), np.float32))
    assert output.shape == (1, 37, 50, 3)
    assert count_params(variables) / 1e6 == pytest.approx(millions, rel=0.01)
