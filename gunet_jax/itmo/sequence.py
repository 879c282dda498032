"""Expands the frames of a video: steady while a shot lasts, and afresh after a cut."""

import jax
import jax.numpy as jnp
import numpy as np

from gunet_jax.inference.tiles import TileFunction, map_tiles, sample_grid
from gunet_jax.itmo import display, encoding
from gunet_jax.itmo.expander import Expander, Plan, RecipeExpander

_THUMBNAIL_SIDE, _THUMBNAIL_CELL = 16, 6
# Changes of the thumbnail, in mean absolute display value.
_CUT, _FAST_MOTION = 0.05, 0.015
_FRAMES_PER_PLAN = 4
_SLOWEST_RATE = 0.05


def _thumbnail(frame: np.ndarray) -> np.ndarray:
    samples = sample_grid(frame, _THUMBNAIL_SIDE * _THUMBNAIL_CELL)
    cells = samples.reshape(_THUMBNAIL_SIDE, _THUMBNAIL_CELL, _THUMBNAIL_SIDE, _THUMBNAIL_CELL, 3)
    return cells.mean(axis=(1, 3)) / np.iinfo(frame.dtype).max


@jax.jit
def _approach(plan: Plan, goal: Plan, rate: float) -> Plan:
    return jax.tree.map(lambda a, b: a + rate * (b - a), plan, goal)


class SequenceExpander:
    """Takes a video's frames in order.

    Only plans are smoothed over time, never pixels, so nothing that moves leaves a trail.
    """

    def __init__(
        self, expander: Expander, *, strength: float = 1.0, peak_nits: float = 1000.0
    ) -> None:
        display.check_settings(strength, peak_nits)
        self._expander, self._strength, self._peak_nits = expander, strength, peak_nits
        self._previous: np.ndarray | None = None
        self._age = 0
        self._plan = self._goal = Plan(jnp.ones(()), None)

    def tiles(self, frame: np.ndarray) -> TileFunction:
        """As `Expander.tiles`, for the next uint8 or uint16 frame."""
        thumbnail = _thumbnail(frame)
        change = 1.0 if self._previous is None else np.abs(thumbnail - self._previous).mean()
        self._previous, self._age = thumbnail, self._age + 1
        # Other methods' plans hold the frame's pixels, so each frame needs its own.
        reusable = isinstance(self._expander, RecipeExpander)
        if change > _CUT or self._age >= _FRAMES_PER_PLAN or not reusable:
            self._goal, self._age = self._expander.plan(frame), 0
        rate = float(np.clip(change / _FAST_MOTION / _FRAMES_PER_PLAN, _SLOWEST_RATE, 0.5))
        if change > _CUT:
            self._plan = self._goal
        elif reusable:
            self._plan = _approach(self._plan, self._goal, rate)
        else:
            self._plan = self._goal._replace(gain=_approach(self._plan.gain, self._goal.gain, rate))
        return self._expander.renderer(self._plan, frame.shape)

    def screen_gain(self, frame: np.ndarray) -> TileFunction:
        """As `Renditions.screen_gain`, for the next frame."""
        light_of, headroom = self.tiles(frame), self._peak_nits / display.SDR_WHITE_NITS

        def gain(tile: np.ndarray, *place: np.ndarray) -> jax.Array:
            light = light_of(tile, *place)
            if self._strength != 1:
                light = display.with_strength(tile, light, self._strength)
            return display.gain_from_light(tile, light, headroom)

        return gain

    def pq_codes(self, frame: np.ndarray) -> np.ndarray:
        """The next frame as a screen shows it; see `encoding.pq_codes`."""
        gain_of = self.screen_gain(frame)
        return map_tiles(lambda tile, *place: encoding.pq_codes(tile, gain_of(tile, *place)), frame)
