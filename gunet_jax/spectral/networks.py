"""The untrained networks of the paper's Section 3.3."""

import functools
from collections.abc import Callable

import jax
import numpy as np

from gunet_jax.models.unet import UNet

PARTS = {
    "U1": ("strided", "transposed"),
    "U2": ("strided", "nearest"),
    "U3": ("strided", "bilinear"),
    "U4": ("bilinear", "bilinear"),
    "GUNet": ("bilinear", "guided"),
}
"""Table 1, and Section 5.2.1: (down, fuse)."""


def random_networks(name: str, features: tuple[int, ...], seeds: int) -> list[Callable]:
    """One function of an (H, W, 3) image in [0, 1] for each seed."""
    down, fuse = PARTS[name]
    network = UNet(
        features,
        down,
        fuse,
        bottleneck=1,
        kernel=4,
        outer_kernel=4,
        batch_norm=False,
        activation="selu",
    )
    shapes = jax.eval_shape(network.init, jax.random.key(0), np.zeros((1, 1, 3), np.float32))
    apply = jax.jit(lambda variables, image: network.apply(variables, image - 0.5))

    def draw(seed: int) -> object:
        """Normal kernels of variance 1 / fan-in, which SELU assumes, and zero biases."""
        rng = np.random.default_rng(seed)
        return jax.tree.map(
            lambda leaf: (
                rng.standard_normal(leaf.shape, np.float32)
                * ((leaf.shape[-1] / leaf.size) ** 0.5 if leaf.ndim > 1 else 0)
            ),
            shapes,
        )

    return [functools.partial(apply, draw(seed)) for seed in range(seeds)]
