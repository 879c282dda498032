"""The simplest formula for an HDR screen: multiply by 2^(1.3 Y), with Y the linear luminance."""

import jax
import jax.numpy as jnp
import numpy as np

from gunet_jax.inference.compiling import jit_network
from gunet_jax.itmo import display
from gunet_jax.itmo.expander import Expander, Plan, Renditions
from gunet_jax.ops.color import luminance

_STOPS_AT_WHITE = 1.3


@jit_network
def _gain(tile: jax.Array, strength: float, headroom: float) -> jax.Array:
    stops = strength * _STOPS_AT_WHITE * luminance(display.linear(tile))
    return jnp.minimum(jnp.exp2(stops), headroom)


class CurveExpander(Expander):
    """Its scene light is what it shows on a screen without a peak."""

    plan_is_reusable = True

    def plan(self, photo: np.ndarray, roll: int = 0) -> Plan:
        return Plan(jnp.ones(()), None)

    def render(
        self, plan: Plan, photo: np.ndarray, roll: int, strength: float, headroom: float
    ) -> Renditions:
        return Renditions(
            lambda tile, *_: display.raised(tile, _gain(tile, strength, np.inf)),
            lambda tile, *_: _gain(tile, strength, headroom),
        )
