"""The guided filter (He et al. 2013) and guided feature upsampling (Marnerides et al. 2020).

Equation numbers and the symbols x, y, z, a and b are those of the second paper. Every channel is
filtered by itself; a guide with one channel guides them all.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from gunet_jax.ops.box import Arrays, Radius, as_image, between_means, radius_pair, widen
from gunet_jax.ops.resize import resize_bilinear
from gunet_jax.ops.streamed import is_worth_streaming, streamed_means


def whole_map_radius(height: int, width: int) -> tuple[int, int]:
    """Returns the radius of Eq. 7, whose window is as large as the feature map but still slides."""
    return max((height - 1) // 2, 1), max((width - 1) // 2, 1)


def typical_value(x: jax.Array) -> jax.Array:
    """A value to subtract from each channel, without which E[y^2] - E[y]^2 cancels.

    The median of a few pixels: a mean would follow one bright HDR pixel and spoil the shadows.
    The filter's result does not depend on it, so it needs no gradient.
    """
    height, width = x.shape[-3:-1]
    few = x[..., height // 6 :: -(-height // 3), width // 6 :: -(-width // 3), :]
    return jnp.median(lax.stop_gradient(few), axis=(-3, -2), keepdims=True)


def moments(y: jax.Array, z: jax.Array) -> tuple[jax.Array, ...]:
    """Returns the four images whose window means `local_linear_model` takes."""
    return y, z, y * y, y * z


def local_linear_model(means: Iterable[jax.Array], eps: float) -> tuple[jax.Array, jax.Array]:
    """The ridge regression z = a y + b in each window: the summands of Eqs. 3 and 4."""
    y, z, yy, yz = means
    a = (yz - y * z) / (jnp.maximum(yy - y * y, 0) + eps)
    return a, z - a * y


def _filter(
    with_means: Callable[..., Arrays],
    radius: tuple[int, int],
    x: jax.Array,
    y: jax.Array,
    z: jax.Array,
    eps: float,
) -> jax.Array:
    dtype = jnp.result_type(x, z)
    x, y, z = widen(x), widen(y), widen(z)
    centre_y, centre_z = typical_value(y), typical_value(z)

    def apply(model: Arrays, guide: jax.Array, *_: jax.Array) -> Arrays:
        return [(model[0] * (guide - centre_y) + model[1] + centre_z).astype(dtype)]

    model = with_means(
        lambda y, z: moments(y - centre_y, z - centre_z),
        lambda means, *_: local_linear_model(means, eps),
        (y, z),
        radius,
    )
    if x.shape == y.shape:
        return with_means(lambda _, *model: model, apply, (x, *model), radius)[0]
    model = with_means(lambda *model: model, lambda means, *_: means, model, radius)
    return apply([resize_bilinear(c, x.shape[-3:-1]) for c in model], x)[0]


_plain_filter = jax.jit(functools.partial(_filter, between_means), static_argnums=0)


@functools.partial(jax.jit, static_argnums=0)
def _streamed_filter(radius: tuple[int, int], *arguments: Any) -> jax.Array:
    """Computes the filter row by row, and takes its derivatives from the plain filter."""

    @jax.custom_jvp
    def streamed(x: jax.Array, y: jax.Array, z: jax.Array, eps: float) -> jax.Array:
        # Channels go in the batch, because a CPU vectorises along the row.
        x, y, z = (jnp.moveaxis(image, -1, 0)[..., None] for image in (x, y, z))
        return jnp.moveaxis(_filter(streamed_means, radius, x, y, z, eps)[..., 0], 0, -1)

    streamed.defjvp(functools.partial(jax.jvp, functools.partial(_plain_filter, radius)))
    return streamed(*arguments)


def guided_upsample(
    x: ArrayLike, y: ArrayLike, z: ArrayLike, *, radius: Radius | None = None, eps: float = 1e-3
) -> jax.Array:
    """Carries `z` to the size of `x`, with the detail of `x` (Eqs. 2-7).

    Args:
        x: the guide, (..., H, W, C).
        y: the guide at low resolution, (..., h, w, C).
        z: what to upsample, (..., h, w, C).
        radius: in low-resolution pixels, one or (rows, columns). None is Eq. 7.
        eps: the ridge; the smaller, the stronger the guidance.
    """
    x, y, z = as_image(x, "x"), as_image(y, "y"), as_image(z, "z")
    if y.shape[:-1] != z.shape[:-1] or y.shape[-1] not in (1, z.shape[-1]):
        raise ValueError(f"a guide of shape {y.shape} does not fit a source of shape {z.shape}")
    if x.shape[:-3] != y.shape[:-3] or x.shape[-1] != y.shape[-1]:
        raise ValueError(f"x {x.shape} and y {y.shape} may differ only in height and width")
    pair = whole_map_radius(*y.shape[-3:-1]) if radius is None else radius_pair(radius)
    return (_streamed_filter if is_worth_streaming(z) else _plain_filter)(pair, x, y, z, eps)


def guided_filter(
    guide: ArrayLike, source: ArrayLike, *, radius: Radius, eps: float = 1e-3
) -> jax.Array:
    """Smooths `source` within the edges of `guide`; both are (..., H, W, C)."""
    guide = as_image(guide, "guide")
    return guided_upsample(guide, guide, source, radius=radius, eps=eps)
