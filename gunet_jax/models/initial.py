"""Random variables for a network that will not be trained, without compiling its `init`."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np


def random_variables(network: nn.Module, seed: int = 0, inputs: Sequence[Any] = ()) -> Any:
    """Draws normal kernels of variance 1 / fan-in, as SELU assumes. All else starts neutral."""
    rng = np.random.default_rng(seed)

    def draw(path: tuple, leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        if leaf.ndim > 1:
            return rng.standard_normal(leaf.shape, np.float32) * (leaf.shape[-1] / leaf.size) ** 0.5
        return np.full(leaf.shape, path[-1].key in ("scale", "var"), np.float32)

    inputs = inputs or [np.zeros((1, 32, 32, 3), np.float32)]
    shapes = jax.eval_shape(network.init, jax.random.key(0), *inputs)
    return jax.device_put(jax.tree.map_with_path(draw, shapes))
