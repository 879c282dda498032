"""Keeps compiled programs between runs of a command."""

import contextlib

import jax
import platformdirs


def keep_compilations() -> None:
    """For commands only: it changes JAX's global settings. JAX_COMPILATION_CACHE_DIR wins."""
    if not jax.config.jax_compilation_cache_dir:
        with contextlib.suppress(OSError):  # Without a writable home, every run compiles.
            folder = platformdirs.user_cache_dir("gunet-jax", ensure_exists=True)
            jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
