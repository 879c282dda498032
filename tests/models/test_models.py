import flax.linen as nn
import jax
import numpy as np
import pytest

from gunet_jax import UNet
from gunet_jax.inference.arrays import count_params
from gunet_jax.models.blocks import Layers
from gunet_jax.models.fusion import TransposedConv
from gunet_jax.models.initial import random_variables

KEY = jax.random.key(0)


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
    variables = random_variables(ours, inputs=[z])
    variables["params"]["bias"] += np.float32([0.1, -0.2, 0.3])
    phases = variables["params"]["Conv_0"]["kernel"].reshape(2, 2, 2, 2, 2, 3)
    kernel = phases[:, :, :, ::-1, ::-1].transpose(0, 3, 1, 4, 2, 5).reshape(4, 4, 2, 3)
    params = {"kernel": kernel, "bias": variables["params"]["bias"]}
    expected = nn.ConvTranspose(3, (4, 4), (2, 2)).apply({"params": params}, z)
    np.testing.assert_allclose(ours.apply(variables, z), expected, atol=1e-5)
