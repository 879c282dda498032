"""A trained `ResidualBlock` with its BatchNorm folded away, applied to a part of an image."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax

from gunet_jax.inference.cpu.barrier import materialize, tuned_for_cpu
from gunet_jax.inference.cpu.gathers import take_pixels
from gunet_jax.inference.cpu.layers import FEW_CHANNELS, unrolled_product
from gunet_jax.inference.cpu.winograd import convolve_by_tiles, spread_kernel
from gunet_jax.models.blocks import ACTIVATIONS, NORM_EPSILON, Layers

Pointwise = Callable[[jax.Array], jax.Array]

# Winograd's transforms cost the same for each value, so wide layers gain the most.
_WINOGRAD_CHANNELS = 64


def _product(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return unrolled_product(x, kernel) if x.shape[-1] <= FEW_CHANNELS else x @ kernel


def _convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    is_wide = x.shape[-1] >= _WINOGRAD_CHANNELS and x.dtype == jnp.float32
    if stride == 1 and is_wide and tuned_for_cpu.value:
        return convolve_by_tiles(x, spread_kernel(kernel))
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x[None], kernel, (stride,) * 2, "VALID", None, None, layout)[0]


def _with_margin(x: jax.Array, rows: jax.Array, height: int, top: Any = 0) -> jax.Array:
    """`rows` of an image, and a column more on each side, reflected at its borders.

    `x` holds the image's rows from `top` on.
    """

    def reflect(index: jax.Array, size: int) -> jax.Array:
        return size - 1 - jnp.abs(size - 1 - jnp.abs(index))

    width = x.shape[1]
    rows = jnp.clip(jnp.maximum(reflect(rows, height), 0) - top, 0, len(x) - 1)
    columns = jnp.maximum(reflect(jnp.arange(width + 2) - 1, width), 0)
    return take_pixels(x, rows[:, None], columns[None])


@struct.dataclass
class FoldedBlock:
    """Make one with `fold`."""

    layers: Layers = struct.field(pytree_node=False)
    scale: jax.Array
    shift: jax.Array
    first: jax.Array
    first_bias: jax.Array
    second: jax.Array
    shortcut: jax.Array | None
    bias: jax.Array

    def _activate(self, x: jax.Array) -> jax.Array:
        return ACTIVATIONS[self.layers.activation](x)

    def _add_shortcut(self, main: jax.Array, x: jax.Array) -> jax.Array:
        return main + (x if self.shortcut is None else _product(x, self.shortcut)) + self.bias

    def _fill_margin(self, x: jax.Array, rows: jax.Array, height: int) -> jax.Array:
        if self.layers.padding == "reflect":
            return x
        inside = ((rows >= 0) & (rows < height))[:, None, None]
        return jnp.pad(jnp.where(inside, x[:, 1:-1], 0), [(0, 0), (1, 1), (0, 0)])

    def pointwise(self, x: jax.Array) -> jax.Array:
        """A block of 1x1 convolutions, on any (rows, columns, C)."""
        x = materialize(x.astype(self.layers.dtype))
        main = materialize(self._activate(x * self.scale + self.shift))
        main = materialize(self._activate(_product(main, self.first) + self.first_bias))
        return self._add_shortcut(_product(main, self.second), x)

    def rows(
        self, image: jax.Array, before: Pointwise, top: jax.Array, count: int, stride: int
    ) -> jax.Array:
        """`count` rows of what a block of 3x3 convolutions makes of `before(image)`."""
        # Reflection commutes with pointwise layers, so the image is padded while it is narrow.
        rows = stride * (top - 1) - 1 + jnp.arange(stride * (count + 1) + 3)
        x = before(_with_margin(image, rows, len(image))).astype(self.layers.dtype)
        main = self._fill_margin(self._activate(x * self.scale + self.shift), rows, len(image))
        main = self._activate(_convolve(main, self.first, stride) + self.first_bias)
        rows, height = top - 1 + jnp.arange(count + 2), -(-len(image) // stride)
        main = self._fill_margin(_with_margin(main, rows, height, top - 1), rows, height)
        centres = x[1 + stride :: stride, 1:-1:stride][:count]
        return self._add_shortcut(_convolve(main, self.second, 1), centres)


def fold(variables: Mapping[str, Any], layers: Layers) -> FoldedBlock:
    """From one `ResidualBlock`'s variables. NumPy does it, which compiles nothing."""
    variables = jax.tree.map(np.asarray, variables)
    params = variables["params"]

    def norm(name: str, channels: int) -> tuple[Any, Any]:
        if not layers.batch_norm:
            return np.ones(channels), np.zeros(channels)
        statistics = variables["batch_stats"][name]
        scale = params[name]["scale"] / np.sqrt(statistics["var"] + NORM_EPSILON)
        return scale, params[name]["bias"] - scale * statistics["mean"]

    first, second = params["conv_0"], params["conv_1"]
    inputs, features = first["kernel"].shape[-2:]
    shortcut, bias = None, second["bias"]
    if "shortcut" in params:
        (scale, shift), kernel = norm("shortcut_norm", inputs), params["shortcut"]["kernel"]
        shortcut = scale[:, None] * kernel
        bias = bias + params["shortcut"]["bias"] + shift @ kernel
    scale, shift = norm("norm_1", features)
    block = FoldedBlock(
        layers,
        *norm("norm_0", inputs),
        first["kernel"] * scale,
        first["bias"] * scale + shift,
        second["kernel"],
        shortcut,
        bias,
    )
    return jax.device_put(
        jax.tree.map(lambda x: np.array(x, layers.dtype, ndmin=3 if x.ndim == 1 else 0), block)
    )
