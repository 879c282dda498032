"""A barrier to XLA's fusion of operations. It acts only in programs that are tuned for a CPU."""

import jax

tuned_for_cpu = jax.make_user_context(default_value=False)
"""Its `value` is true while `xla.tuned_jit` traces a function."""


def materialize[Arrays](arrays: Arrays) -> Arrays:
    """Returns the same values, and makes XLA write them to memory once.

    XLA otherwise computes them again in each loop that reads them, and does not vectorise a loop
    into which it has fused a gather or a dynamic slice.
    """
    return jax.lax.optimization_barrier(arrays) if tuned_for_cpu.value else arrays
