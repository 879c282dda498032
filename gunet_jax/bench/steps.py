"""The train step of any task."""

import concurrent.futures
import functools
import multiprocessing
from collections.abc import Callable, Iterator
from typing import Any

import jax
from ml_collections import ConfigDict

from gunet_jax.bench.measure import Record, race, with_rates, working_memory
from gunet_jax.training import step
from gunet_jax.training.cpu import jit_step, reusing_memory, share_one_heap
from gunet_jax.training.pools import pools_from
from gunet_jax.zoo.experiments import create_task

Part = Callable[[ConfigDict], Iterator[Record]]


def train_steps(config: ConfigDict) -> tuple[dict[str, Callable[[], Any]], Any, Any]:
    """Returns calls that step with and without making a batch, the variables, and a batch."""
    config = ConfigDict({**config.to_dict(), "steps": 1})  # No next pool is read then.
    task = create_task(config)
    pool = next(pools_from(task, config, 0))
    state = step.initializer(task, config)(pool)
    variables = jax.device_get(state["variables"])
    batch = jax.jit(functools.partial(step.draw_batch, task, config))(state["step"], pool)

    def advance(function: Callable, data: Any) -> Any:
        nonlocal state
        state, measurements = function(state, data)
        return measurements

    update = jit_step(functools.partial(step.update, task, config))
    calls = {
        "with input synthesis": functools.partial(
            advance, step.create_train_step(task, config), pool
        ),
        "on a ready batch": functools.partial(advance, update, batch),
    }
    return dict(calls), variables, batch


def _listed(part: Part, config: ConfigDict) -> list[Record]:
    return list(part(config))


def as_the_trainer(part: Part, config: ConfigDict) -> list[Record]:
    """Runs `part` with the trainer's single heap, which needs a process of its own."""
    if jax.default_backend() != "cpu":
        return _listed(part, config)
    spawn = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, spawn, share_one_heap) as process:
        return process.submit(_listed, part, config).result()


def _each_precision(config: ConfigDict) -> Iterator[Record]:
    crop = config.data.crop
    for precision in config.benchmark.precisions.split(","):
        calls, _, _ = train_steps(ConfigDict({**config.to_dict(), "precision": precision}))
        work = f"train step, {config.batch_size} x {crop}x{crop}, {precision}"
        with reusing_memory():
            records = race(work, calls, config.benchmark.seconds)
        for record in records:
            memory = working_memory(calls[record["implementation"]])
            yield with_rates(record, config.batch_size, crop**2) | {"gigabytes": memory}


def train(config: ConfigDict) -> list[Record]:
    return as_the_trainer(_each_precision, config)
