"""The contract between the trainer and what it trains."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import jax
import numpy as np

Variables = Mapping[str, Any]
Example = dict[str, Any]


class Validation(NamedTuple):
    scores: dict[str, float]
    pictures: dict[str, np.ndarray]
    """(H, W, 3) uint8."""


class Task(Protocol):
    """A model, its data, its loss and its validation.

    Examples are drawn on the device, inside the train step, from a pool of arrays that the host
    replaces now and then. Both depend on the step alone, which is why a resumed run is exact.
    """

    @property
    def model(self) -> nn.Module:
        """Called as `model(*batch["inputs"], train=True)`."""

    @property
    def fingerprint(self) -> str:
        """Identifies the data; a workdir made from other data is refused."""

    @property
    def steps_per_pool(self) -> int | None:
        """None if one pool holds all the data."""

    def pool(self, index: int) -> Any:
        """A tree of host arrays, of the same shapes for every index. Runs in a thread.

        Each host asks for other indices.
        """

    def example(self, key: jax.Array, pool: Any) -> Example:
        """Draws one example under jit: a tuple "inputs", and whatever `loss` needs."""

    def loss(self, prediction: Any, batch: Example) -> jax.Array:
        """The scalar to minimise."""

    def validate(self, variables: Variables) -> Validation:
        """Scores held-out data."""
