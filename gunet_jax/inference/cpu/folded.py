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
from gunet_jax.models.blocks import ACTIVATIONS, NORM_EPSILON, Layers, preactivation_branch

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
    """Returns `rows` of an image and one more column on each side, reflected at its borders.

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
    """Only the first BatchNorm is left, as `scale` and `shift`. The function `fold` makes one."""

    layers: Layers = struct.field(pytree_node=False)
    scale: jax.Array
    shift: jax.Array
    kernels: tuple[jax.Array, jax.Array]
    biases: tuple[jax.Array, jax.Array]
    shortcut: jax.Array | None

    @property
    def features(self) -> int:
        return self.kernels[1].shape[-1]

    def _apply(self, x: jax.Array, centres: jax.Array, convolve: Callable) -> jax.Array:
        """`centres` are the pixels of `x` on which those of the result are centred."""
        main = preactivation_branch(
            x,
            lambda x, stage: x if stage else x * self.scale + self.shift,
            ACTIVATIONS[self.layers.activation],
            lambda x, stage: convolve(x, stage) + self.biases[stage],
        )
        return main + (centres if self.shortcut is None else _product(centres, self.shortcut))

    def pointwise(self, x: jax.Array) -> jax.Array:
        """Applies a block of 1x1 convolutions to any (rows, columns, C)."""
        x = materialize(x.astype(self.layers.dtype))
        return self._apply(x, x, lambda x, stage: _product(materialize(x), self.kernels[stage]))

    def rows(
        self, image: jax.Array, before: Pointwise, top: jax.Array, count: int, stride: int
    ) -> jax.Array:
        """Returns `count` rows of what a block of 3x3 convolutions makes of `before(image)`."""
        # For each convolution, these are the rows that it reads and the height of its whole input.
        rows = (
            stride * (top - 1) - 1 + jnp.arange(stride * (count + 1) + 3),
            top - 1 + jnp.arange(count + 2),
        )
        heights = len(image), -(-len(image) // stride)

        def convolve(x: jax.Array, stage: int) -> jax.Array:
            if stage:
                x = _with_margin(x, rows[1], heights[1], top - 1)
            if self.layers.padding == "zeros":
                inside = ((rows[stage] >= 0) & (rows[stage] < heights[stage]))[:, None, None]
                x = jnp.pad(jnp.where(inside, x[:, 1:-1], 0), [(0, 0), (1, 1), (0, 0)])
            return _convolve(x, self.kernels[stage], 1 if stage else stride)

        # Reflection commutes with pointwise layers, so the image is padded while it is narrow.
        x = before(_with_margin(image, rows[0], heights[0])).astype(self.layers.dtype)
        return self._apply(x, x[1 + stride :: stride, 1:-1:stride][:count], convolve)


def fold(variables: Mapping[str, Any], layers: Layers) -> FoldedBlock:
    """Folds one `ResidualBlock`'s variables. NumPy does the work, so that nothing compiles."""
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
    kernels = first["kernel"] * scale, second["kernel"]
    biases = first["bias"] * scale + shift, bias
    block = FoldedBlock(layers, *norm("norm_0", inputs), kernels, biases, shortcut)
    return jax.device_put(
        jax.tree.map(lambda x: np.array(x, layers.dtype, ndmin=3 if x.ndim == 1 else 0), block)
    )
