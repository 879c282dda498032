"""The training state, and the one jitted step that advances it on all local devices."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from ml_collections import ConfigDict

from gunet_jax.errors import InputError
from gunet_jax.training.optimizer import create_optimizer, learning_rate
from gunet_jax.training.task import Example, Task

State = dict[str, Any]
"""The "step", the model's "variables", their running "average", and the "optimizer"'s state."""


def compute_dtype(precision: str) -> Any:
    """The type that a network computes in; "auto" is mixed precision except on a CPU."""
    if precision == "auto":
        return jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16
    if precision not in ("float32", "bfloat16"):
        raise InputError(f"precision must be auto, float32 or bfloat16, got {precision!r}")
    return jnp.dtype(precision)


def replicated() -> NamedSharding:
    """A copy on every local device."""
    return NamedSharding(Mesh(np.array(jax.local_devices()), ("batch",)), PartitionSpec())


def _create_state(task: Task, config: ConfigDict, pool: Any) -> State:
    key = jax.random.key(config.seed)
    inputs = jax.eval_shape(task.example, key, pool)["inputs"]
    variables = task.model.init(key, *(jnp.zeros((1, *x.shape), x.dtype) for x in inputs))
    return {
        "step": jnp.zeros((), jnp.int32),
        "variables": variables,
        "average": variables,
        "optimizer": create_optimizer(config.optimizer).init(variables["params"]),
    }


def initializer(task: Task, config: ConfigDict) -> Any:
    """The jitted function from a pool to the first state."""
    return jax.jit(
        functools.partial(_create_state, task, config),
        out_shardings=replicated(),
        # It runs once, so optimising it would cost twenty seconds to save milliseconds.
        compiler_options={"xla_backend_optimization_level": 0},
    )


def draw_batch(task: Task, config: ConfigDict, step: jax.Array, pool: Any) -> Example:
    """Each device draws its share. Keys go by example, so the device count changes nothing."""
    mesh = replicated().mesh
    if config.batch_size % mesh.size:
        raise InputError(f"batch_size {config.batch_size} must divide among {mesh.size} devices")

    def draw(keys: jax.Array, pool: Any) -> Example:
        example = functools.partial(task.example, pool=pool)
        if jax.default_backend() == "cpu":
            # One at a time stays in the cache, and runs only the chosen branch of a switch.
            return jax.lax.map(example, keys)
        return jax.vmap(example)(keys)

    key = jax.random.fold_in(jax.random.key(config.seed), step)
    split = PartitionSpec("batch")
    return jax.shard_map(
        draw, mesh=mesh, in_specs=(split, PartitionSpec()), out_specs=split, check_vma=False
    )(jax.random.split(key, config.batch_size), pool)


def update(
    task: Task, config: ConfigDict, state: State, batch: Example
) -> tuple[State, dict[str, jax.Array]]:
    """One step of gradient descent; returns the new state and measurements."""

    def objective(params: Any) -> tuple[jax.Array, Any]:
        prediction, statistics = task.model.apply(
            {**state["variables"], "params": params},
            *batch["inputs"],
            train=True,
            mutable=["batch_stats"],
        )
        return task.loss(prediction, batch), statistics

    step, params = state["step"], state["variables"]["params"]
    (loss, statistics), gradients = jax.value_and_grad(objective, has_aux=True)(params)
    changes, optimizer = create_optimizer(config.optimizer).update(
        gradients, state["optimizer"], params
    )
    variables = {**state["variables"], **statistics, "params": optax.apply_updates(params, changes)}
    # A young run averages over fewer steps, or it would remember its random start.
    decay = jnp.minimum(config.optimizer.average_decay, step / (step + 10))
    average = optax.incremental_update(variables, state["average"], 1 - decay)
    measurements = {
        "loss": loss,
        "gradient_norm": optax.tree.norm(gradients),
        "learning_rate": learning_rate(config.optimizer, step),
    }
    state = {"step": step + 1, "variables": variables, "average": average, "optimizer": optimizer}
    return state, measurements


def create_train_step(task: Task, config: ConfigDict) -> Callable[[State, Any], tuple[State, dict]]:
    """Returns step(state, pool), which consumes the state that it is given."""

    def train_step(state: State, pool: Any) -> tuple[State, dict[str, jax.Array]]:
        return update(task, config, state, draw_batch(task, config, state["step"], pool))

    return jax.jit(train_step, donate_argnums=0, out_shardings=replicated())
