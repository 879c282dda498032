"""The paper's Guided UNet on a large image, without its full-size feature maps.

Tiling the whole network would be wrong, since Eq. 7's window spans the image. But each level is
local on its way down and pointwise on its way up, so both run on strips of rows, and only the
half-size y and z between them are ever held whole.
"""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gunet_jax.models.unet import UNet
from gunet_jax.ops.coarse_guided import coarse_coefficients, knot_positions
from gunet_jax.ops.resize import interpolate

# Values in one strip of x. A GPU prefers few large launches to a warm cache.
_CPU_STRIP, _GPU_STRIP = 1 << 21, 1 << 29
# Rows at each end of a strip of y that the strip's own padding has spoilt.
_HALO = 2


def runs_in_strips(unet: UNet) -> bool:
    """Whether its levels are made like the paper's."""
    needed = (
        "down",
        "fuse",
        "radius",
        "repeats",
        "kernel",
        "outer_kernel",
        "guide_limit",
        "add_skip",
    )
    return all(getattr(unet, field) == getattr(UNet, field) for field in needed)


def _in_strips(
    function: Callable[[jax.Array, jax.Array], jax.Array],
    image: jax.Array,
    strip_rows: int,
    *,
    stride: int = 1,
    halo: int = 0,
) -> jax.Array:
    """Assembles function(strip, its first row), which keeps every `stride`th row."""
    height = image.shape[0]
    # The last strip must start on a multiple of the stride and end on the image's last row.
    strip_rows += (height - strip_rows) % stride
    if strip_rows >= height:
        return function(image, jnp.array(0))
    like = jax.eval_shape(function, image[:strip_rows], jnp.array(0))
    # On an even height, the padding below is used by one convolution only, and spoils one row.
    spoilt = 2 * halo - (1 - height % 2) if halo else 0
    count = -(-(height - strip_rows) // (stride * (like.shape[0] - spoilt))) + 1

    def add_strip(i: jax.Array, result: jax.Array) -> jax.Array:
        top = i * ((height - strip_rows) // stride) // (count - 1)
        strip = function(lax.dynamic_slice_in_dim(image, top * stride, strip_rows), top * stride)
        if halo:
            # The spoilt rows at the bottom are overwritten by the next strip.
            sound = (jnp.arange(len(strip)) >= halo)[:, None, None] | (i == 0)
            strip = jnp.where(sound, strip, lax.dynamic_slice_in_dim(result, top, len(strip)))
        return lax.dynamic_update_slice_in_dim(result, strip, top, 0)

    empty = jnp.zeros((-(-height // stride), *like.shape[1:]), like.dtype)
    return lax.fori_loop(0, count, add_strip, empty)


def _along_rows(knots: jax.Array, positions: jax.Array, run: int) -> jax.Array:
    """`interpolate` down the rows, taken as linear over each `run` of them.

    XLA writes a gather out to memory, but fuses this into whatever uses it.
    """
    starts = np.arange(0, len(positions), run)
    stops = np.minimum(starts + run, len(positions)) - 1
    first, last = (interpolate(knots, positions[i], 0)[:, None] for i in (starts, stops))
    share = (np.arange(run) / np.maximum(stops - starts, 1)[:, None]).astype(np.float32)
    rows = first + share[..., None, None] * (last - first)
    return rows.reshape(-1, *knots.shape[1:])[: len(positions)]


def apply_in_strips(
    unet: UNet,
    variables: Mapping[str, Any],
    image: jax.Array,
    *,
    before: Callable[[jax.Array], jax.Array] = jnp.asarray,
    after: Callable[[jax.Array], jax.Array] = jnp.asarray,
    strip_values: int | None = None,
) -> jax.Array:
    """`after(unet.apply(variables, before(image)))` for one image, if `runs_in_strips(unet)`.

    `before` and `after` must be pointwise.
    """
    strip_values = strip_values or (_CPU_STRIP if jax.default_backend() == "cpu" else _GPU_STRIP)
    height, width, _ = image.shape
    strip_rows = max(strip_values // (width * unet.features[0]), 16 * _HALO)

    def part(name: str, x: jax.Array) -> Any:
        return unet.apply(variables, x, method=lambda m, x: getattr(m, name)(x, train=False))

    def pre_skip(strip: jax.Array) -> jax.Array:
        return part("pre_skip", before(strip))

    y = _in_strips(
        lambda strip, _: part("shrink", pre_skip(strip)), image, strip_rows, stride=2, halo=_HALO
    )
    if len(unet.features) > 1:
        below = {name: collection["child"] for name, collection in variables.items()}
        z = apply_in_strips(unet.lower_level(), below, y, strip_values=strip_values)
    else:
        z = part("child", y)

    a, b = coarse_coefficients(y.astype(jnp.float32), z.astype(jnp.float32), unet.eps)
    columns = knot_positions(a.shape[1], y.shape[1], width)
    a, b = interpolate(a, columns, 1), interpolate(b, columns, 1)
    rows = jnp.asarray(knot_positions(a.shape[0], y.shape[0], height))

    run = max(height // len(a), 1) if len(a) < len(y) else 1

    def decode(strip: jax.Array, top: jax.Array) -> jax.Array:
        # Computing x again is cheaper than fetching it from memory.
        x, here = pre_skip(strip), lax.dynamic_slice_in_dim(rows, top, len(strip))
        q = _along_rows(a, here, run) * x + _along_rows(b, here, run)
        return after(part("post_fuse", q.astype(x.dtype)))

    # With no halo to pay for, these strips can be small enough for a faster cache.
    return _in_strips(decode, image, max(strip_rows // 8 // run, 1) * run)
