"""The shipped model's first half: super-resolution from the small image alone.

Large images are kept packed, (..., h, w, 16 C): each small pixel holds its 4x4 large ones, so
that all the work is done at the small size.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from gunet_jax.models.blocks import WideBlocks
from gunet_jax.ops.resize import cubic
from gunet_jax.refsr.data.bicubic import SCALE

# Neighbouring pixels differ by about a tenth, and this brings features to about 1.
CONTRAST_GAIN = 8.0


class Prediction(NamedTuple):
    """What every super-resolution network returns, packed."""

    image: jax.Array
    confidence: jax.Array
    """How far the network trusts the reference, from 0 to 1."""
    alone: Any = None
    """The image without the reference, if the network makes one."""


def pad_edges(x: jax.Array, margin: int) -> jax.Array:
    return jnp.pad(x, [(0, 0), (margin, margin), (margin, margin), (0, 0)], "edge")


def packed_bicubic(small: jax.Array) -> jax.Array:
    """Enlarges (N, h, w, 3) images by the bicubic filter, into (N, h, w, 48)."""
    phases = (np.arange(SCALE) + 0.5) / SCALE - 0.5
    taps = cubic(np.arange(-2, 3)[:, None] - phases[None])
    kernel = np.einsum("ai,bj,cd->abcijd", taps, taps, np.eye(3, dtype=np.float32))
    return jax.lax.conv_general_dilated(
        pad_edges(small, 2),
        kernel.reshape(5, 5, 3, -1),
        (1, 1),
        "VALID",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        precision="highest",
    )


def contrast(image: jax.Array) -> jax.Array:
    """Subtracts from each pixel the mean of its 3x3 neighbourhood."""
    padded, (height, width) = pad_edges(image, 1), image.shape[1:3]
    around = sum(padded[:, i : i + height, j : j + width] for i in range(3) for j in range(3))
    return CONTRAST_GAIN * (image - around / 9)


class SingleImageSR(nn.Module):
    """Adds detail to the bicubic image.

    It sees only contrast and has no biases, so a flat region stays exactly flat: no weights can
    paint a checkerboard on a sky.
    """

    features: int
    hidden: int
    blocks: int
    dtype: Any = jnp.float32

    @property
    def reach(self) -> int:
        """How many small pixels to each side of a result affect it: one for each 3x3 layer."""
        return 3 + 2 * self.blocks

    @nn.compact
    def __call__(self, small: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns the packed large image and the last features."""
        options: dict[str, Any] = {"use_bias": False, "dtype": self.dtype}
        x = nn.Conv(self.features, (3, 3), name="head", **options)(contrast(small))
        x = WideBlocks(self.blocks, self.hidden, self.dtype, name="blocks")(x)
        detail = nn.Conv(
            3 * SCALE**2, (3, 3), kernel_init=nn.initializers.zeros, name="tail", **options
        )(x)
        return packed_bicubic(small) + detail.astype(jnp.float32) / CONTRAST_GAIN**2, x
