"""From saved weights to an upscaler."""

import functools
from collections.abc import Mapping
from typing import Any

from gunet_jax.errors import InputError
from gunet_jax.refsr.matching.merging import align
from gunet_jax.refsr.network import GuidedSR
from gunet_jax.refsr.paper.network import PaperSR, match
from gunet_jax.refsr.upscaler import NetworkUpscaler
from gunet_jax.training.task import Variables
from gunet_jax.training.weights import TrainingRun, Weights

_NETWORKS = {"paper": PaperSR, "guided": GuidedSR}


def create_network(config: Mapping[str, Any], dtype: Any = "float32") -> GuidedSR | PaperSR:
    """Builds `config.model`, given as a plain mapping."""
    if (name := config["name"]) not in _NETWORKS:
        raise InputError(f"model.name must be one of {tuple(_NETWORKS)}, got {name!r}")
    return _NETWORKS[name](**config[name], dtype=dtype)


def wrap_network(network: GuidedSR | PaperSR, variables: Variables) -> NetworkUpscaler:
    if isinstance(network, PaperSR):
        return NetworkUpscaler(network, variables, functools.partial(match, network))
    return NetworkUpscaler(network, variables, align if network.trust_blocks else lambda *_: None)


def upscaler_for(weights: Weights) -> NetworkUpscaler:
    upscaler = wrap_network(create_network(weights.config["model"]), weights.variables)
    upscaler.training = TrainingRun(weights.config)
    return upscaler
