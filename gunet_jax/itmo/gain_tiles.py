"""Renders a tile of a photo, as scene light or for a screen, from what `GainNet` found."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from gunet_jax.inference.compiling import jit_network
from gunet_jax.inference.cpu.barrier import materialize
from gunet_jax.inference.cpu.maps import interpolate_maps
from gunet_jax.itmo import display, rendering
from gunet_jax.itmo.expander import Plan
from gunet_jax.itmo.grain import without_grain
from gunet_jax.itmo.rendering import Curve, Maps, extremes
from gunet_jax.itmo.screen import ScreenCurve, limited_gain, screen_stops
from gunet_jax.ops.color import smoothstep, to_unit_range


class Pipeline(NamedTuple):
    """The settings that are stored with the weights, in `config.model`."""

    cells: int
    """How many cells lie along each side of the grid that the network sees."""
    cell: int
    """How many samples of the photo lie along each side of a cell."""
    grain: float
    """The standard deviation, of values in [0, 1], up to which a texture counts as grain."""
    screen: ScreenCurve


class Scene(NamedTuple):
    """What the network found in a photo. Video blends these over time."""

    box: jax.Array
    """Of `find_picture`, as floats. The maps span it."""
    curve: Curve
    maps: jax.Array
    """The planes of `Maps`, and last the logit that each cell's bright pixels are print."""
    page: jax.Array
    """How surely the whole image is a page."""


class _Tile(NamedTuple):
    """All but `planes` describe the photo without its grain."""

    planes: jax.Array
    smooth: jax.Array
    maps: Maps
    lit: jax.Array
    """1 where the pixel shows the scene, and 0 on print and outside the picture."""


def as_planes(pixels: jax.Array) -> jax.Array:
    return materialize(jnp.moveaxis(to_unit_range(pixels), -1, 0))


def sureness(logit: jax.Array) -> jax.Array:
    """Reaches 0 and 1 exactly, so that paper is even and a lamp loses nothing to a faint doubt."""
    return smoothstep(logit, -1.5, 0.5)


def _at(maps: jax.Array, box: jax.Array, rows: jax.Array, columns: jax.Array) -> list[jax.Array]:
    """Interpolates (K, cells, cells) maps, which span the box, at some rows and columns."""
    cells = maps.shape[-1]
    down, across = (
        jnp.clip((pixels + 0.5 - start) * cells / (stop - start) - 0.5, 0, cells - 1)
        for pixels, (start, stop) in zip((rows, columns), box, strict=True)
    )
    return interpolate_maps(maps, down, across)


def _prepare(grain: float, scene: Scene, base: jax.Array, pixels: Any, *place: Any) -> _Tile:
    planes = as_planes(pixels)
    smooth = materialize(without_grain(planes, jnp.stack(_at(base, scene.box, *place)), grain))
    *maps, captions = _at(scene.maps, scene.box, *place)
    down, across = (
        (x + 0.5 > a) & (x + 0.5 < b) for x, (a, b) in zip(place, scene.box, strict=True)
    )
    printed = sureness(captions) * rendering.could_be_print(extremes(smooth)[1] / scene.curve.white)
    return _Tile(planes, smooth, Maps(*maps), (down[:, None] & across[None]) * (1 - printed))


@functools.partial(jit_network, static_argnums=(0,), keep_trace=True, long_loops=True)
def scene_light(
    pipeline: Pipeline,
    plan: Plan,
    base: jax.Array,
    strength: float | None,
    pixels: Any,
    *place: Any,
) -> jax.Array:
    """A strength of None is 1, without the cost of applying it."""
    scene = plan.content
    tile = _prepare(pipeline.grain, scene, base, pixels, *place)
    linear = display.linear(materialize(jnp.moveaxis(pixels, -1, 0)))
    logs = materialize(rendering.log_extremes(tile.smooth, scene.curve, tile.maps))
    ends = []
    for log, own, smooth, plain in zip(
        logs, *map(extremes, (tile.planes, tile.smooth, linear)), strict=True
    ):
        # Grain, and values above the white point, keep the contrast that sRGB gives them. The
        # ratio is near 1, where this cubic is as good as a power of 2.4.
        ratio = (own + 0.055) / (jnp.minimum(smooth, scene.curve.white) + 0.055)
        light = plan.gain * jnp.exp(log) * ratio**2 * (0.6 + 0.4 * ratio)
        light = plain + (1 - scene.page) * tile.lit * (light - plain)
        ends.append(light if strength is None else display.with_strength(plain, light, strength))
    return jnp.moveaxis(materialize(rendering.with_hue_of(linear, *materialize(ends))), 0, -1)


@functools.partial(jit_network, static_argnums=(0,), keep_trace=True, long_loops=True)
def screen_gain(
    pipeline: Pipeline, plan: Plan, base: jax.Array, strength: float, headroom: float, *where: Any
) -> jax.Array:
    scene = plan.content
    tile = _prepare(pipeline.grain, scene, base, *where)
    white = scene.curve.white
    v = [jnp.minimum(plane * (1 / white), 1) for plane in tile.smooth]
    # In one loop, each logarithm and power would wait for the one before it.
    high, luma, gain = materialize(
        (extremes(v)[1], rendering.mixed(v), rendering.log_gain(v, tile.maps))
    )
    top = materialize(plan.gain * rendering.brightest_light(high, scene.curve, gain))
    stops = screen_stops(
        pipeline.screen, high, luma, top, white=white, lit=tile.lit, page=scene.page
    )
    return limited_gain(materialize(strength * stops), headroom)[..., None]
