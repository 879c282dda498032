"""The switches of XLA's CPU compiler, and a `jax.jit` that sets them."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from gunet_jax.inference.cpu.barrier import tuned_for_cpu
from gunet_jax.inference.cpu.layers import fast_layers

# This pass would remove the barriers that `materialize` inserts.
_BARRIER_REMOVER = "cse_barrier_expander"
# These passes hand convolutions to YNNPACK, which at some image widths is five times slower than
# XLA's own code. Training keeps them, because they also make BatchNorm's sums fast.
_LIBRARY_REWRITERS = "library-rewriter,dot-library-rewriter"

_FOR_TRAINING = {"xla_disable_hlo_passes": _BARRIER_REMOVER}
_FOR_INFERENCE = {
    "xla_disable_hlo_passes": f"{_BARRIER_REMOVER},{_LIBRARY_REWRITERS}",
    # ReLU becomes one instruction. Photos are checked, so there is no NaN to propagate.
    "xla_cpu_enable_fast_min_max": True,
}
# XLA uses only half of an AVX-512 register by default. The whole one is faster in a long loop, and
# slower in one over a few channels.
_FOR_LONG_LOOPS = {"xla_cpu_prefer_vector_width": 512}


def tuned_jit(
    function: Callable, *, training: bool = False, long_loops: bool = False, **options: Any
) -> Any:
    """`jax.jit`, under which `materialize` and the fast layers take effect on a CPU.

    JAX allows compiler options only on the outermost jit, so another jit cannot call the result.
    """
    if jax.default_backend() != "cpu":
        return jax.jit(function, **options)

    @functools.wraps(function)
    def tuned(*arguments: Any) -> Any:
        with tuned_for_cpu(True), fast_layers(training=training):
            return function(*arguments)

    switches = _FOR_TRAINING if training else _FOR_INFERENCE
    return jax.jit(
        tuned, compiler_options=switches | (_FOR_LONG_LOOPS if long_loops else {}), **options
    )
