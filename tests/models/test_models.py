import functools

import flax.linen as nn
import jax
import numpy as np
import pytest

from gunet_jax import UNet
from gunet_jax.inference import compiling
from gunet_jax.inference.arrays import count_params
from gunet_jax.inference.cpu.large_unet import in_strips
from gunet_jax.inference.cpu.winograd import convolve_by_tiles, spread_kernel
from gunet_jax.itmo.baselines.expandnet import ExpandNet
from gunet_jax.itmo.loading import read_expandnet
from gunet_jax.itmo.networks import create_network
from gunet_jax.models.blocks import Layers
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


@pytest.mark.parametrize(
    ("size", "options", "tolerance"),
    [
        ((91, 38), {"features": (8, 64)}, 1e-4),
        ((401, 302), {}, 2e-3),
        ((58, 7), {"padding": "zeros", "batch_norm": False, "activation": "selu"}, 1e-4),
        ((1, 2), {"features": (8,), "context": True}, 1e-4),
    ],
)
def test_strips_give_the_plain_networks_result(coffee, size, options, tolerance):
    """Small maps get one cell a pixel, so any seam shows; large ones test the coarse grid."""
    network = UNet(**{"features": (8, 8), "bottleneck": 1} | options)
    image = np.tile(coffee, (2, 1, 1))[: size[0], : size[1]] / np.float32(255) - 0.5
    noise = np.random.default_rng(0)
    # Fresh biases and statistics are all 0 or 1, which would hide a mistake in folding them.
    variables = jax.tree.map(
        lambda x: x + (x.ndim == 1) * noise.uniform(-0.3, 0.3, x.shape).astype(np.float32),
        random_variables(network, image),
    )
    plain = jax.jit(network.apply)(variables, image)
    predict = in_strips(network, variables, strip_values=1)
    # Traced, it takes the route of a GPU and of export.
    for fast in (predict(image), jax.jit(predict)(image)):
        assert np.linalg.norm(fast - plain) < tolerance * np.linalg.norm(plain)
        assert np.abs(fast - plain).max() < 5 * tolerance * np.abs(plain).max()


@pytest.mark.parametrize("size", [(3, 3), (10, 15)])
def test_winograds_tiles_give_the_convolution(size):
    noise = np.random.default_rng(0)
    x, kernel = (noise.normal(size=s).astype(np.float32) for s in ((*size, 5), (3, 3, 5, 4)))
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (0, 1))
    expected = np.einsum("hwcij,ijcf->hwf", windows, kernel)
    np.testing.assert_allclose(
        jax.jit(convolve_by_tiles)(x, spread_kernel(kernel)), expected, atol=2e-4
    )


def test_programs_for_old_sizes_are_dropped(monkeypatch):
    monkeypatch.setattr(compiling, "_MOST_SIZES", 2)
    monkeypatch.setattr(compiling, "_sizes", set())
    compiled = []
    predict = compiling.forgetting_old_sizes(jax.jit(lambda x: compiled.append(len(x)) or x))
    for size in (1, 2, 1, 3, 1, 3):
        predict(np.zeros(size))
    assert compiled == [1, 2, 3, 1]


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
