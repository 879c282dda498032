"""From saved weights to an expander."""

from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from flax import traverse_util

from gunet_jax.itmo.expander import Expander, RecipeExpander, WholeImageExpander, count_params
from gunet_jax.itmo.networks import PaperNet, create_network
from gunet_jax.itmo.recipe_net import RecipeNet
from gunet_jax.media.files import blaming
from gunet_jax.models.expandnet import ExpandNet
from gunet_jax.ops.color import stretch, to_unit_range
from gunet_jax.training.task import Variables
from gunet_jax.training.weights import Weights

_BRIEF_STEPS = 5000


def expander_for(weights: Weights, dtype: Any = np.float32) -> Expander:
    config = weights.config
    expander = _wrap(create_network(config["model"], dtype), weights.variables)
    steps, crop = config["steps"], config["data"]["crop"]
    expander.training = f"{steps:,} steps of {config['batch_size']} x {crop}x{crop}"
    if steps < _BRIEF_STEPS:
        expander.training += " (brief)" if steps else " (untrained)"
    return expander


def _wrap(network: nn.Module, variables: Variables) -> Expander:
    if isinstance(network, RecipeNet):
        return RecipeExpander(network, variables)
    variables = jax.device_put(variables)

    @jax.jit
    def predict(variables: Variables, photo: jax.Array) -> jax.Array:
        if isinstance(network, PaperNet):
            return network.infer(variables, to_unit_range(photo))
        return network.apply(variables, to_unit_range(photo)[None])[0]  # type: ignore[return-value]

    return WholeImageExpander(lambda photo: predict(variables, photo), count_params(variables))


def read_expandnet(path: Path) -> Variables:
    """The released weights, from an .npz of `<layer>/kernel` (HWIO) and `<layer>/bias`."""
    with blaming(path), np.load(path, allow_pickle=False) as arrays:
        variables = {"params": traverse_util.unflatten_dict(dict(arrays), sep="/")}
        jax.eval_shape(ExpandNet().apply, variables, np.zeros((1, 8, 8, 3), np.float32))
    return variables


def released_expandnet(path: Path) -> Expander:
    """With the stretches that its authors' script applies before and after the network."""
    variables = jax.device_put(read_expandnet(path))

    @jax.jit
    def predict(variables: Variables, photo: jax.Array) -> jax.Array:
        return stretch(ExpandNet().apply(variables, stretch(to_unit_range(photo))[None])[0])

    expander = WholeImageExpander(lambda photo: predict(variables, photo), count_params(variables))
    expander.training = "its authors' released weights"
    return expander
