"""Passing data that is too large to hold through pools, a part at a time."""

import concurrent.futures
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from gunet_jax.inference.threads import with_callers_settings
from gunet_jax.training import hosts
from gunet_jax.training.task import Task


class Rotation[Item]:
    """Successive pools go round one fixed shuffle, so that each share holds other items."""

    def __init__(self, items: Sequence[Item], most: int, shares: int) -> None:
        self._items = items
        self.size = min(most, -(-len(items) // shares))
        self.fits_one_pool = self.size == len(items)

    def pool(self, index: int) -> Sequence[Item]:
        if self.fits_one_pool:
            return self._items
        order = np.random.default_rng(0).permutation(len(self._items))
        chosen = order.take(range(index * self.size, (index + 1) * self.size), mode="wrap")
        return [self._items[i] for i in chosen.tolist()]


def pools_from(task: Task, config: ConfigDict, step: int) -> Iterator[Any]:
    """The pools of each step from `step` on; the next are read while these are in use."""
    period, shares = task.steps_per_pool, hosts.share_count(config)

    @with_callers_settings
    def read(turn: int) -> list[Any]:
        return [task.pool(turn * shares + share) for share in hosts.own_shares(config)]

    if not period:
        yield from itertools.repeat(hosts.place_pools(read(0)))
        return
    with concurrent.futures.ThreadPoolExecutor(1) as reader:
        upcoming = [reader.submit(read, step // period)]
        for turn in itertools.count(step // period + 1):
            # The future is popped, so that the host's copy is freed before the next is read.
            pools = hosts.place_pools(upcoming.pop().result())
            if turn * period >= config.steps:
                yield from itertools.repeat(pools)
            upcoming.append(reader.submit(read, turn))
            yield from itertools.repeat(pools, min(period, turn * period - step))
