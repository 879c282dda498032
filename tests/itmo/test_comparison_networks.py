import functools

import jax
import numpy as np
import pytest

from gunet_jax.inference.arrays import count_params
from gunet_jax.itmo.baselines.expandnet import ExpandNet
from gunet_jax.itmo.loading import read_expandnet
from gunet_jax.itmo.networks import create_network

KEY = jax.random.key(0)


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
