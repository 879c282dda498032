"""How networks are compiled, and how compiled programs are kept between runs."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import jax
import platformdirs

from gunet_jax.inference.cpu.xla import tuned_jit

_MOST_SIZES = 40
_sizes: set[tuple] = set()


def is_traced(arrays: Any) -> bool:
    return any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(arrays))


def jit_network(function: Callable, static_argnums: tuple[int, ...] = ()) -> Any:
    """`jax.jit` for a network at full size."""

    @functools.cache  # Made at the first call, since importing must not start JAX's backend.
    def compiled() -> Callable:
        return tuned_jit(function, static_argnums=static_argnums)

    def call(*arguments: Any) -> Any:
        # Only the outermost jit may have options.
        return (function if is_traced(arguments) else compiled())(*arguments)

    return call


def forgetting_old_sizes(predict: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """For a function that compiles for each size of image.

    Each size holds hundreds of memory mappings, and Linux refuses a process more than 65,530.
    """

    def call(image: Any) -> Any:
        size = (id(predict), image.shape, image.dtype)
        if size not in _sizes and len(_sizes) >= _MOST_SIZES and not is_traced(image):
            _sizes.clear()
            jax.clear_caches()
        _sizes.add(size)
        return predict(image)

    return call


def keep_compilations() -> None:
    """For commands only: it changes JAX's global settings. JAX_COMPILATION_CACHE_DIR wins."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        with contextlib.suppress(OSError):  # Without a writable home, every run compiles.
            folder = platformdirs.user_cache_dir("gunet-jax", ensure_exists=True)
            jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
