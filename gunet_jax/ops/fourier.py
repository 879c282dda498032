"""The image spectrum."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gunet_jax.ops.box import as_image, widen


def spectrum(x: ArrayLike) -> jax.Array:
    """The magnitude of Eq. 1 for each channel of (..., H, W, C).

    Unshifted, as the paper draws it: the mean is at [0, 0], the highest frequency in the centre.
    """
    return jnp.abs(jnp.fft.fft2(widen(as_image(x, "x")), axes=(-3, -2), norm="ortho"))
