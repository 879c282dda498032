"""The paper's Guided UNet on a large image, without its full-size feature maps.

Tiling the whole network would be wrong, since Eq. 7's window spans the image. But each level is
local on its way down and pointwise on its way up, so both run on strips of rows. Only the
half-size y is ever held whole: z is summed as it is made.

Functions that reach a strip are `Partial`s, which jit takes as arguments along with their arrays.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial

from gunet_jax.inference.compiling import jit_network
from gunet_jax.inference.cpu.barrier import materialize
from gunet_jax.inference.cpu.coarse_guided import apply_knots, cell_size, cell_sums, knots_from_sums
from gunet_jax.inference.cpu.folded import FoldedBlock, Pointwise, fold
from gunet_jax.inference.cpu.gathers import take_rows
from gunet_jax.inference.cpu.strips import assemble, even_split
from gunet_jax.inference.cpu.winograd import TILE
from gunet_jax.models.blocks import Layers, Repeater
from gunet_jax.models.unet import UNet
from gunet_jax.ops.guided import typical_value

Decoder = Callable[[jax.Array], jax.Array]
"""Maps (n, cell) row numbers to those n * cell rows of a level's result."""

# One strip of features holds this many values. With more, a CPU's scratch space would pass the
# 32 MB up to which malloc reuses memory. A GPU prefers few large launches to a warm cache.
_CPU_STRIP, _GPU_STRIP = 400_000, 1 << 27
# In a strip of fewer rows, the margin that two convolutions need would cost too much.
_FEWEST_ROWS = 12
# This file implements the first fields of `UNet` with any value, and the others with the values
# listed. A field that is in neither, as a new one would be, rules this path out.
_FREE_FIELDS = "features out_features bottleneck eps context batch_norm activation dtype"
_LIMITED_FIELDS: dict[str, tuple] = {
    "down": ("strided",),
    "fuse": ("guided",),
    "repeats": (0,),
    "kernel": (3,),
    "outer_kernel": (1,),
    "radius": (None,),
    "guide_limit": (None,),
    "add_skip": (False,),
    "padding": ("reflect", "zeros"),
}
_SAVED_NAMES = ("pre_skip", "shrink", "post_fuse")


class _Level(NamedTuple):
    pre_skip: FoldedBlock
    downsample: FoldedBlock
    post_fuse: FoldedBlock


def unimplemented_fields(unet: UNet) -> list[str]:
    """The fields that keep this network from running `in_strips`."""
    free = [*_FREE_FIELDS.split(), "parent", "name"]  # Flax adds the last two to every module.
    names = (field.name for field in dataclasses.fields(unet) if field.name not in free)
    return [name for name in names if getattr(unet, name) not in _LIMITED_FIELDS.get(name, ())]


def _unchanged(x: jax.Array) -> jax.Array:
    return x


def _skip(pre_skip: FoldedBlock, before: Pointwise, pixels: jax.Array) -> jax.Array:
    return pre_skip.pointwise(before(pixels))


def _convolve(
    block: FoldedBlock, image: jax.Array, before: Pointwise, stride: int, values: int
) -> jax.Array:
    height, width = (-(-size // stride) for size in image.shape[:2])
    like = jax.ShapeDtypeStruct((height, width, block.features), block.layers.dtype)
    count = even_split(height, max(values // (width * block.features), _FEWEST_ROWS))
    # The count is rounded up to whole Winograd tiles; at stride 1, those of the first convolution.
    count = min(count + -(count + 2 * (stride == 1)) % TILE, height)
    return assemble(like, FoldedBlock.rows, (block, image, before), count, stride)


def _bottleneck(blocks: list[FoldedBlock], y: jax.Array, values: int) -> jax.Array:
    for block in blocks:  # No skip connection is held here, so strips can be twice as large.
        y = _convolve(block, y, Partial(_unchanged), 1, 2 * values)
    return y


def _fold_all(
    unet: UNet, variables: Mapping[str, Any], values: int
) -> tuple[list[_Level], Callable]:
    """Returns the levels from the top down, and the function that runs the bottleneck."""
    layers = Layers(unet.batch_norm, unet.activation, unet.padding, unet.dtype)

    def part(name: str) -> dict[str, Any]:
        return {kind: collection.get(name, {}) for kind, collection in variables.items()}

    levels = []
    for _ in unet.features:
        levels.append(_Level(*(fold(part(name), layers) for name in _SAVED_NAMES)))
        variables = part("child")
    if unet.context:  # The context is a mean over the whole image, so it cannot run in strips.
        module = Repeater(unet.bottleneck, layers, unet.kernel, context=True)
        return levels, Partial(jit_network(functools.partial(module.apply, train=False)), variables)
    blocks = [fold(part(f"block_{i}"), layers) for i in range(unet.bottleneck)]
    return levels, Partial(functools.partial(_bottleneck, values=values), blocks)


def _decode(
    post_fuse: FoldedBlock, skip: Pointwise, image: jax.Array, knots: jax.Array, rows: jax.Array
) -> jax.Array:
    # Computing x again is cheaper than fetching it from memory.
    x = skip(take_rows(image, rows))
    return post_fuse.pointwise(apply_knots(knots, x, rows, len(image)))


def _rows_of_cells(first: jax.Array, count: int, height: int) -> tuple[jax.Array, jax.Array]:
    """Returns the row numbers in `count` rows of cells, and whether each is in the image."""
    cell = cell_size(height)
    rows = (first * cell + jnp.arange(count * cell)).reshape(count, cell)
    return jnp.minimum(rows, height - 1), rows < height


def _cells_per_strip(image: jax.Array, features: int, values: int) -> int:
    cell = cell_size(len(image))
    return even_split(-(-len(image) // cell), values // (cell * image.shape[1] * features))


def _sums(z: Decoder, y: jax.Array, centre: jax.Array, top: jax.Array, count: int) -> jax.Array:
    rows, inside = _rows_of_cells(top, count, len(y))
    return cell_sums(take_rows(y, rows), materialize(z(rows)), centre, materialize(inside))


_centre = jit_network(typical_value)
_knots = jit_network(knots_from_sums, static_argnums=(2,))


def _fit_knots(y: jax.Array, z: Decoder, eps: float, values: int) -> jax.Array:
    rows, columns = (-(-size // cell_size(size)) for size in y.shape[:2])
    like = jax.ShapeDtypeStruct((rows, 4, columns, y.shape[2]), jnp.float32)
    centre, count = _centre(y), _cells_per_strip(y, 2 * y.shape[2], values)
    return _knots(assemble(like, _sums, (z, y, centre), count), centre, y.shape[:2], eps)


def _result(z: Decoder, after: Pointwise, top: jax.Array, count: int, height: int) -> jax.Array:
    cell = cell_size(height)
    return after(z(_rows_of_cells(top // cell, -(-count // cell), height)[0]))[:count]


def in_strips(
    unet: UNet,
    variables: Mapping[str, Any],
    *,
    before: Pointwise = _unchanged,
    after: Pointwise = _unchanged,
    strip_values: int | None = None,
) -> Callable[[Any], jax.Array]:
    """Returns the function from one image to `after(unet.apply(variables, before(image)))`.

    `before` and `after` must be pointwise.
    """
    if fields := unimplemented_fields(unet):
        raise ValueError(f"strips do not implement this UNet's {', '.join(fields)}")
    on_cpu = jax.default_backend() == "cpu"
    values = strip_values or (_CPU_STRIP if on_cpu else _GPU_STRIP)

    def descend(
        levels: list[_Level], bottleneck: Callable, image: jax.Array, before: Pointwise
    ) -> Decoder:
        if not levels:
            return Partial(take_rows, bottleneck(image))
        skip = Partial(_skip, levels[0].pre_skip, before)
        y = _convolve(levels[0].downsample, image, skip, 2, values)
        z = descend(levels[1:], bottleneck, y, Partial(_unchanged))
        return Partial(
            _decode, levels[0].post_fuse, skip, image, _fit_knots(y, z, unet.eps, values)
        )

    def apply(levels: list[_Level], bottleneck: Callable, image: Any) -> jax.Array:
        image, height = jnp.asarray(image), len(image)
        z = descend(levels, bottleneck, image, Partial(before))
        output = jax.ShapeDtypeStruct((*image.shape[:2], unet.out_features), unet.dtype)
        count = min(_cells_per_strip(image, unet.features[0], values) * cell_size(height), height)
        return assemble(jax.eval_shape(after, output), _result, (z, Partial(after)), count, height)

    # On a GPU the strips stay on the device, in one program.
    return functools.partial(
        apply if on_cpu else jit_network(apply), *_fold_all(unet, variables, values)
    )
