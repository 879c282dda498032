"""Runs `GainNet` on samples of a photo, to make the plan from which its tiles are rendered."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gunet_jax.inference.compiling import jit_network
from gunet_jax.inference.cpu.barrier import materialize
from gunet_jax.inference.tiles import sample_grid
from gunet_jax.itmo import rendering
from gunet_jax.itmo.borders import find_picture
from gunet_jax.itmo.expander import Expander, Plan, Renditions
from gunet_jax.itmo.gain_net import GainNet
from gunet_jax.itmo.gain_tiles import Pipeline, Scene, as_planes, scene_light, screen_gain, sureness
from gunet_jax.itmo.grain import fit_base
from gunet_jax.itmo.rendering import Curve
from gunet_jax.itmo.scaling import sdr_white_gain
from gunet_jax.ops.color import smoothstep, to_unit_range
from gunet_jax.ops.resize import blur_planes, mean_planes


def _along_lines(logits: jax.Array) -> jax.Array:
    """Print comes in lines, so a lone cell is doubted, and a line claims the cells around it."""

    def neighbours(x: jax.Array, reach: int, axis: int) -> jax.Array:
        size = x.shape[axis]
        places = [
            np.clip(np.arange(size) + shift, 0, size - 1) for shift in range(-reach, reach + 1)
        ]
        return materialize(jnp.stack([jnp.take(x, i, axis, mode="clip") for i in places]))

    lines = neighbours(neighbours(logits, 2, 1).mean(axis=0), 6, 1).max(axis=0)
    return neighbours(lines, 1, 0).max(axis=0)


@functools.partial(jit_network, static_argnums=(0, 1), keep_trace=True)
def _plan(
    network: GainNet, cells: int, variables: Any, samples: jax.Array, box: jax.Array, peak: Any
) -> tuple:
    """The fields of a `Plan` and its `Scene`, in plain tuples, as a kept trace needs."""
    planes = as_planes(samples)
    found = network.apply(variables, planes[None], cells, method="analyse")
    curve, maps, page, captions = jax.tree.map(lambda x: x[0], found)
    # The probes are each cell's centre, and a column of grey at the photo's peak, which tells the
    # exposure of a photo without mid-tones.
    cell = len(samples) // cells
    centres = planes[:, cell // 2 :: cell, cell // 2 :: cell]
    probes = jnp.dstack([centres, jnp.full((3, cells, 1), to_unit_range(peak))])
    light = rendering.render(
        probes, curve, jax.tree.map(lambda x: jnp.pad(x, [(0, 0), (0, 1)]), maps)
    )
    gain = sdr_white_gain(jnp.moveaxis(probes, 0, -1), jnp.moveaxis(light, 0, -1))
    # Holding back a line within a wide bright area, such as a white wall, would draw a dark band.
    bright = smoothstep(rendering.mixed(planes) / curve.white, 0.7, 0.85)
    surround = blur_planes(mean_planes(bright, cells), 0.05)
    maps = jnp.stack([*maps, jnp.minimum(_along_lines(captions), 20 * (0.5 - surround))])
    return gain, box.astype(jnp.float32), tuple(curve), maps, sureness(page)


@functools.partial(jit_network, static_argnums=(1,), keep_trace=True)
def _base(samples: jax.Array, grain: float) -> jax.Array:
    return fit_base(as_planes(samples), len(samples) // 2, grain)


@jax.jit
def _with_urgent_parts_of(plan: Plan, other: Plan) -> Plan:
    """Takes the other plan's captions, and as much of its picture as this one leaves out."""
    maps = plan.content.maps.at[-1].set(other.content.maps[-1])
    boxes = jnp.stack([plan.content.box, other.content.box])
    box = jnp.stack([boxes[..., 0].min(axis=0), boxes[..., 1].max(axis=0)], axis=-1)
    return plan._replace(content=plan.content._replace(box=box, maps=maps))


class GainExpander(Expander):
    """Studies a grid of one fixed size, whatever the photo's, so that no size compiles anew."""

    traces_any_size = plan_is_reusable = True

    def __init__(self, network: GainNet, variables: Mapping[str, Any], pipeline: Pipeline) -> None:
        self._network, self.variables, self.pipeline = network, jax.device_put(variables), pipeline

    def wraps_round(self, photo: Any) -> Any:
        """The sides of a frame are alike too, but do not wrap."""
        return super().wraps_round(photo) & (find_picture(photo)[1, 0] == 0)

    def plan(self, photo: Any, roll: int = 0) -> Plan:
        box = find_picture(photo)
        samples = sample_grid(photo, self.pipeline.cells * self.pipeline.cell, box=box, roll=roll)
        gain, box, curve, maps, page = _plan(
            self._network, self.pipeline.cells, self.variables, samples, box, photo.max()
        )
        return Plan(gain, Scene(box, Curve(*curve), maps, page))

    def approach(self, plan: Plan, goal: Plan, rate: float) -> Plan:
        """While the plan catches up, no subtitle may blaze, and no edge of the picture be dim."""
        return _with_urgent_parts_of(super().approach(plan, goal, rate), goal)

    def render(
        self, plan: Plan, photo: Any, roll: int, strength: float, headroom: float
    ) -> Renditions:
        # The base is no part of the plan, because each frame of a video needs its own.
        box = photo.__array_namespace__().asarray(plan.content.box).round().astype(np.int32)
        samples = sample_grid(photo, 4 * self.pipeline.cells, box=box, roll=roll)
        base = _base(samples, self.pipeline.grain)
        return Renditions(
            functools.partial(
                scene_light, self.pipeline, plan, base, None if strength == 1 else strength
            ),
            functools.partial(screen_gain, self.pipeline, plan, base, strength, headroom),
        )
