"""How networks are compiled, and how compiled programs are kept between runs."""

import contextlib
import functools
import os
import re
import warnings
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from gunet_jax.inference.cpu.xla import tuned_jit
from gunet_jax.inference.traces import with_kept_trace

_MOST_SIZES = 40
_sizes: set[tuple] = set()
_programs: weakref.WeakSet = weakref.WeakSet()
_trace_folder: Path | None = None


def is_traced(arrays: Any) -> bool:
    return any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(arrays))


def jit_network(
    function: Callable,
    static_argnums: tuple[int, ...] = (),
    *,
    keep_trace: bool = False,
    long_loops: bool = False,
) -> Any:
    """`jax.jit` for inference, which is tuned for a CPU unless another jit calls it.

    Args:
        keep_trace: lets commands keep the traced program too; see `with_kept_trace`.
        long_loops: says that most arrays are planes, or have dozens of channels.
    """

    @functools.cache  # This waits for the first call, since importing must not start JAX's backend.
    def compiled() -> Callable:
        traced = function
        if keep_trace and _trace_folder:
            traced = with_kept_trace(function, static_argnums, _trace_folder)
        _programs.add(
            program := tuned_jit(traced, long_loops=long_loops, static_argnums=static_argnums)
        )
        return program

    def call(*arguments: Any) -> Any:
        if is_traced(arguments):
            return function(*arguments)
        # A program that enables float64 for its own work must still get float32 from a model.
        with jax.enable_x64(False):
            return compiled()(*arguments)

    return call


def forgetting_old_sizes(predict: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Wraps a function that compiles, through `jit_network`, for each size of image.

    Each size holds hundreds of memory mappings, and Linux refuses a process more than 65,530. So
    after many sizes, what `jit_network` compiled is dropped. The caller's own programs are kept.
    """

    def call(image: Any) -> Any:
        size = (id(predict), image.shape, image.dtype)
        if size not in _sizes and len(_sizes) >= _MOST_SIZES and not is_traced(image):
            _sizes.clear()
            for program in list(_programs):
                program.clear_cache()
        _sizes.add(size)
        return predict(image)

    return call


def _heal_damaged_entries() -> None:
    """JAX warns of an entry that it cannot read and compiles again, but never replaces the file."""
    show = warnings.showwarning

    def heal_or_show(message: Any, *place: Any, **options: Any) -> None:
        if not (found := re.match(r"Error reading persistent .* for '(.+?)'", str(message))):
            return show(message, *place, **options)
        # The warning names the program but not its key, so its other entries go too.
        with contextlib.suppress(OSError):
            for entry in Path(jax.config.values["jax_compilation_cache_dir"]).iterdir():
                if entry.name.startswith(f"{found[1]}-"):
                    entry.unlink(missing_ok=True)

    warnings.filterwarnings("always", "Error reading persistent")
    warnings.showwarning = heal_or_show


def keep_compilations(*, traces: bool = True) -> None:
    """Caches programs on disk. Only commands call this, since it changes JAX's global settings.

    Keeping `traces` too needs flatbuffers, which a machine that only trains may lack.
    """
    global _trace_folder
    if not jax.config.values["jax_compilation_cache_dir"]:
        # Without a writable home, every run compiles.
        with contextlib.suppress(OSError, RuntimeError):
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gunet-jax")
            folder.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
    # JAX's cache may also be in a bucket, which it alone can reach.
    if traces and (cache := jax.config.values["jax_compilation_cache_dir"]) and "://" not in cache:
        _trace_folder = Path(cache, "traces")
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)
    _heal_damaged_entries()
