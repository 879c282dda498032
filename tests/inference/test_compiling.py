import gc
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from gunet_jax.inference import compiling


@pytest.fixture(autouse=True)
def room_for_two_sizes(monkeypatch):
    monkeypatch.setattr(compiling, "_MOST_SIZES", 2)
    monkeypatch.setattr(compiling, "_sizes", set())
    monkeypatch.setattr(compiling, "_programs", set())


def test_programs_for_old_sizes_are_dropped_but_not_the_callers():
    ours, theirs = [], []
    network = compiling.jit_network(lambda x: ours.append(len(x)) or x)
    predict, own = compiling.forgetting_old_sizes(network), jax.jit(lambda x: theirs.append(1) or x)
    for size in (1, 2, 1, 3, 1, 3):
        predict(np.zeros(size))
        own(0)
    assert (ours, theirs) == ([1, 2, 3, 1], [1])


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's list of mappings")
def test_dropped_programs_give_their_memory_mappings_back():
    def mappings_after(sizes):
        for size in sizes:
            predict(np.ones((size, size), np.float32)).block_until_ready()
        gc.collect()
        return Path("/proc/self/maps").read_text().count("r-xp")

    predict = compiling.forgetting_old_sizes(compiling.jit_network(lambda x: jax.nn.softmax(x)))
    one, two, many = map(mappings_after, ([2], [3], range(4, 12)))
    assert many - two < 2 * (two - one)
