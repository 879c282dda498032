"""Keeps traced programs on disk, so that a command need not trace its network on every run.

JAX's own cache saves the compiling, but finds a program only after tracing it, which for a small
photo takes longer than all the other work.
"""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax
import jax

from gunet_jax.errors import InputError
from gunet_jax.media.files import write_bytes

_DIGEST_SIZE = hashlib.sha256().digest_size


@functools.cache
def _code_version() -> str:
    """Changes with any of the code that could be traced."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    return f"{digest.hexdigest()} {jax.__version__} {flax.__version__}"


def _read(path: Path) -> jax.export.Exported | None:
    """A file that is missing or damaged gives None, and is then written anew."""
    with contextlib.suppress(OSError):
        data = path.read_bytes()
        if hashlib.sha256(data[_DIGEST_SIZE:]).digest() == data[:_DIGEST_SIZE]:
            return jax.export.deserialize(bytearray(data[_DIGEST_SIZE:]))
    return None


def with_kept_trace(function: Callable, static_argnums: tuple[int, ...], folder: Path) -> Callable:
    """Wraps a function for `jit`. Its result must be arrays, or plain containers of them.

    The function's name and the `repr` of its static arguments must tell all that it depends on,
    so it may not be a closure.
    """

    @functools.wraps(function)
    def replay(*arguments: Any) -> Any:
        static = {i: arguments[i] for i in static_argnums}
        leaves, tree = jax.tree.flatten(
            [None if i in static else x for i, x in enumerate(arguments)]
        )
        shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]
        settings = jax.default_backend(), jax.config.values["jax_default_matmul_precision"]
        key = repr((_code_version(), function.__module__, settings, static, tree, shapes))
        path = folder / f"{function.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"

        def flat(*leaves: jax.Array) -> Any:
            return function(
                *(static.get(i, x) for i, x in enumerate(jax.tree.unflatten(tree, leaves)))
            )

        if (program := _read(path)) is None:
            program = jax.export.export(jax.jit(flat))(*shapes)
            data = program.serialize()
            with contextlib.suppress(InputError, OSError):  # A cache need not be writable.
                write_bytes(path, hashlib.sha256(data).digest(), data)
        return program.call(*leaves)

    return replay
