"""The untrained networks of the paper's Section 3.3."""

import functools
from collections.abc import Callable

from gunet_jax.inference.compiling import jit_network
from gunet_jax.models.initial import random_variables
from gunet_jax.models.unet import UNet

PARTS = {
    "U1": ("strided", "transposed"),
    "U2": ("strided", "nearest"),
    "U3": ("strided", "bilinear"),
    "U4": ("bilinear", "bilinear"),
    "GUNet": ("bilinear", "guided"),
}
"""The (down, fuse) of the networks in the paper's Table 1 and Section 5.2.1."""


def create_unet(name: str, features: tuple[int, ...]) -> UNet:
    network = UNet(features, *PARTS[name], bottleneck=1, kernel=4, outer_kernel=4)
    return network.clone(batch_norm=False, activation="selu")


def random_networks(name: str, features: tuple[int, ...], seeds: int) -> list[Callable]:
    """One function of an (H, W, 3) image in [0, 1] for each seed."""
    network = create_unet(name, features)
    apply = jit_network(lambda variables, image: network.apply(variables, image - 0.5))
    return [functools.partial(apply, random_variables(network, seed)) for seed in range(seeds)]
