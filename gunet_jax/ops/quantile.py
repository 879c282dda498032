"""Quantiles without sorting, which XLA does slowly."""

import jax
import jax.numpy as jnp
from jax import lax

# A float32 has 31 bits besides its sign. The last 7 would change the result by less than 2e-5.
_BITS_SEARCHED = 24


def quantile(x: jax.Array, fraction: float | jax.Array) -> jax.Array:
    """The value that `fraction` of the non-negative `x` lie below. Not differentiable."""
    # Non-negative floats are ordered like their bit patterns, so the bits can be found in turn.
    patterns = lax.bitcast_convert_type(x.astype(jnp.float32).ravel(), jnp.int32)
    rank = jnp.round(fraction * (x.size - 1))

    def refine(position: jax.Array, found: jax.Array) -> jax.Array:
        trial = found | (1 << (30 - position))
        return jnp.where(jnp.sum(patterns < trial) <= rank, trial, found)

    found = lax.fori_loop(0, _BITS_SEARCHED, refine, jnp.int32(0))
    return lax.bitcast_convert_type(found, jnp.float32)
