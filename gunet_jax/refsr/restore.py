"""From saved weights to an upscaler."""

import functools
from collections.abc import Mapping
from typing import Any

from gunet_jax.errors import InputError
from gunet_jax.refsr.alignment import align
from gunet_jax.refsr.guided_net import GuidedSR
from gunet_jax.refsr.paper_net import PaperSR, match
from gunet_jax.refsr.upscaler import NetworkUpscaler
from gunet_jax.training.task import Variables
from gunet_jax.training.weights import Weights

BASELINE, SCRAMBLED = "Baseline", "Baseline + Scrambled"
GREY, PRETRAINED = "Baseline + Greyscale Scrambled", "Pretrained Baseline + Scrambled"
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


def _table_1_row(config: Mapping[str, Any]) -> str:
    paper = config["model"]["paper"]
    if config["model"]["name"] != "paper" or config["texture_weight"] or paper["matcher"] != "l2":
        return ""
    fresh = {"none": BASELINE, "scrambled": SCRAMBLED, "grey": GREY}
    return ({"scrambled": PRETRAINED} if config["init_from"] else fresh).get(paper["reference"], "")


def upscaler_for(weights: Weights) -> NetworkUpscaler:
    upscaler = wrap_network(create_network(weights.config["model"]), weights.variables)
    upscaler.training, upscaler.method = weights.budget, _table_1_row(weights.config)
    return upscaler
