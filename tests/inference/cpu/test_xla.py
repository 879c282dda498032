"""XLA ignores the name of a pass that it lacks, so only these tests notice if one is renamed."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gunet_jax.inference.cpu.barrier import materialize
from gunet_jax.inference.cpu.xla import tuned_jit

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="tunes for a CPU")


def compiled_text(jitted, *shapes):
    return jitted.lower(*(np.ones(shape, np.float32) for shape in shapes)).compile().as_text()


@pytest.mark.parametrize("training", [False, True])
def test_a_barrier_splits_a_loop_under_tuned_jit_only(training):
    def function(x):
        return materialize(2 * x + 1) * x + 3

    assert compiled_text(jax.jit(function), 8).count(" fusion(") == 1
    assert compiled_text(tuned_jit(function, training=training), 8).count(" fusion(") == 2


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (jnp.matmul, [(512, 64), (64, 64)]),
        (lambda x: (x * x).sum(axis=0), [(4096, 64)]),
        (
            lambda x, kernel: jax.lax.conv_general_dilated(
                x, kernel, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
            ),
            [(1, 64, 64, 32), (3, 3, 32, 32)],
        ),
    ],
    ids=["product", "sum", "convolution"],
)
def test_inference_hands_nothing_to_ynnpack(function, shapes):
    with jax.default_matmul_precision("default"):
        if "__ynn" not in compiled_text(tuned_jit(function, training=True), *shapes):
            pytest.skip("this build of XLA would not use YNNPACK here anyway")
        assert "__ynn" not in compiled_text(tuned_jit(function), *shapes)


def test_inference_takes_the_maximum_that_does_not_propagate_nan():
    pair = np.full(64, np.nan, np.float32), np.zeros(64, np.float32)

    def is_nan_in_both_orders(maximum):
        return np.isnan([maximum(*pair), maximum(*pair[::-1])]).all()

    assert is_nan_in_both_orders(tuned_jit(jnp.maximum, training=True))
    assert not is_nan_in_both_orders(tuned_jit(jnp.maximum))
