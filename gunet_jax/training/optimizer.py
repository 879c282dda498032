"""Optimisers and their schedule."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from gunet_jax.errors import InputError


def learning_rate(config: ConfigDict, step: Any) -> jax.Array:
    """Warm-up, a plateau, and a linear decay over the last 60% of `decay_end` steps.

    It does not depend on the run's length, so that more steps extend a run without changing it.
    """
    rate = config.learning_rate * jnp.minimum((step + 1) / (config.warmup_steps + 1), 1)
    if config.decay_end:
        rate *= jnp.clip((1 - step / config.decay_end) / 0.6, 0.02, 1)
    return rate


def _matrix_axes(params: Any) -> Any:
    """Muon treats a kernel as an (inputs, outputs) matrix, and leaves vectors to Adam."""
    return jax.tree.map(
        lambda p: (
            optax.contrib.MuonDimensionNumbers(tuple(range(p.ndim - 1)), p.ndim - 1)
            if p.ndim > 1
            else None
        ),
        params,
    )


def create_optimizer(config: ConfigDict) -> optax.GradientTransformation:
    def schedule(step: Any) -> jax.Array:
        return learning_rate(config, step)

    if config.name == "adam":
        optimizer = optax.adamw(schedule, weight_decay=config.weight_decay)
    elif config.name == "muon":
        optimizer = optax.contrib.muon(
            schedule,
            beta=0.9,
            weight_decay=config.weight_decay,
            muon_weight_dimension_numbers=_matrix_axes,
            consistent_rms=0.2,  # Its updates are as large as Adam's, so one rate serves both.
        )
    else:
        raise InputError(f"optimizer.name must be adam or muon, got {config.name!r}")
    if config.clip_norm:
        return optax.chain(optax.clip_by_global_norm(config.clip_norm), optimizer)
    return optimizer
