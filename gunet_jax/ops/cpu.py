"""Control over what XLA fuses on a CPU. It acts only in programs that are compiled for it."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax

_Arrays = TypeVar("_Arrays")
_TUNED = jax.make_user_context(default_value=False)
_BARRIER_REMOVER = "cse_barrier_expander"


def tuned_jit(
    function: Callable, *, without: tuple[str, ...] = (), options: Mapping | None = None, **jit: Any
) -> Any:
    """`jax.jit`, in which `stored` takes effect. It cannot be called from another jit.

    Args:
        without: further XLA passes to skip. A release that lacks one ignores its name.
        options: further compiler options.
    """
    if jax.default_backend() != "cpu":
        return jax.jit(function, **jit)

    @functools.wraps(function)
    def tuned(*arguments: Any) -> Any:
        with _TUNED(True):
            return function(*arguments)

    skipped = {"xla_disable_hlo_passes": ",".join((_BARRIER_REMOVER, *without))}
    return jax.jit(tuned, compiler_options={**skipped, **(options or {})}, **jit)


def tunes_for_cpu() -> bool:
    """Whether a `tuned_jit` is tracing for a CPU."""
    return _TUNED.value


def stored(arrays: _Arrays) -> _Arrays:
    """The same values, written to memory once.

    XLA otherwise computes them again in each loop that reads them, and does not vectorise a loop
    into which it has fused a gather or a dynamic slice.
    """
    return jax.lax.optimization_barrier(arrays) if tunes_for_cpu() else arrays
