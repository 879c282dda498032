"""What `gunet_jax.load` returns for inverse tone mapping: photo in, linear light out.

Expansion has two stages. A plan is made from the whole photo; then tiles are rendered from it,
each on its own. Video steadies the plans, and each file format adds its encoding to the tiles.
"""

import abc
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from gunet_jax.errors import InputError
from gunet_jax.inference.tiles import TileFunction, map_tiles, sample_grid
from gunet_jax.itmo.recipe_net import Recipe, RecipeNet, calm_wide_regions, render
from gunet_jax.itmo.scaling import sdr_white_gain
from gunet_jax.ops.color import to_unit_range
from gunet_jax.ops.resize import bilinear_matrix, transform_planes

_GAIN_SAMPLES = 192


class Plan(NamedTuple):
    gain: jax.Array
    """The factor that makes 1.0 SDR white."""
    content: Any
    """Whatever the expander renders from."""


def as_photo(photo: ArrayLike) -> np.ndarray:
    """Checks a caller's array, and returns it as (H, W, 3) uint8, uint16 or float32."""
    photo = np.asarray(photo)
    if photo.ndim == 2 or photo.shape[2:] == (1,):
        photo = np.atleast_3d(photo).repeat(3, axis=2)
    if photo.shape[2:] != (3,) or not photo.size:
        raise InputError(f"a photo must be HxWx3 or HxW, got shape {photo.shape}")
    if photo.dtype.kind == "u" and photo.dtype.itemsize <= 2:
        return photo.astype(photo.dtype.newbyteorder("="), copy=False)
    if not jnp.issubdtype(photo.dtype, jnp.floating):
        raise InputError(f"a photo must be uint8, uint16 or float, got {photo.dtype}")
    # Resampling overshoots a little; 0-255 values and HDR light overshoot a lot.
    if not (photo.min() >= -0.25 and photo.max() <= 1.25):
        raise InputError(f"a float photo must lie in [0, 1], got {photo.min()} to {photo.max()}")
    return photo.astype(np.float32, copy=False)


def _is_panorama(photo: np.ndarray) -> bool:
    """2:1, with a left edge that continues the right as well as its own neighbours do."""
    height, width = photo.shape[:2]
    if width != 2 * height or height < 16:
        return False
    steps = np.abs(np.diff(photo[:, [-2, -1, 0, 1]].astype(np.float32), axis=1)).mean(axis=(0, 2))
    return bool(steps[1] <= 2 * (steps[0] + steps[2]) + 0.01 * photo[:, 0].mean())


@jax.jit
def _cross_fade(a: jax.Array, b: jax.Array, share_of_b: jax.Array) -> jax.Array:
    return a + share_of_b[None, :, None] * (b - a)


class Expander(abc.ABC):
    """Call it on an HxWx3 uint8, uint16 or [0, 1] float sRGB photo.

    Returns HxWx3 float32 linear BT.709 light in which 1.0 is SDR white.
    """

    num_params: int = 0
    training: str = "none"
    """How much training went into it, in words."""

    @abc.abstractmethod
    def plan(self, photo: np.ndarray, roll: int = 0) -> Plan:
        """Studies a checked photo, as if its first `roll` columns were moved to its end."""

    @abc.abstractmethod
    def renderer(self, plan: Plan, shape: tuple[int, ...]) -> TileFunction:
        """Gives the light of any tile of a photo of this shape."""

    def tiles(self, photo: np.ndarray) -> TileFunction:
        """Gives the light of any tile of a checked photo."""
        direct = self.renderer(self.plan(photo), photo.shape)
        if not _is_panorama(photo):
            return direct
        # A second plan has its border on the opposite side; each fades out towards its own.
        width = photo.shape[1]
        turned = self.renderer(self.plan(photo, width // 2), photo.shape)
        return lambda tile, rows, columns: _cross_fade(
            direct(tile, rows, columns),
            turned(tile, rows, (columns + width // 2) % width),
            np.cos(np.pi * (columns + 0.5) / width).astype(np.float32) ** 2,
        )

    def __call__(self, photo: ArrayLike) -> np.ndarray:
        photo = as_photo(photo)
        return map_tiles(self.tiles(photo), photo)


def count_params(variables: Mapping[str, Any]) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(variables["params"]))


@jax.jit
def _gain_of_samples(photo: jax.Array, light: jax.Array) -> jax.Array:
    return sdr_white_gain(to_unit_range(photo), light)


class WholeImageExpander(Expander):
    """For a method that maps the whole photo to relative light at once."""

    def __init__(self, method: Callable[[np.ndarray], Any], num_params: int = 0) -> None:
        self._method, self.num_params = method, num_params

    def plan(self, photo: np.ndarray, roll: int = 0) -> Plan:
        photo = np.roll(photo, -roll, axis=1) if roll else photo
        light = np.asarray(self._method(photo), np.float32)
        peak = np.unravel_index(photo.argmax(), photo.shape)[:2]
        samples = (np.vstack([*sample_grid(x, _GAIN_SAMPLES), x[peak]]) for x in (photo, light))
        return Plan(_gain_of_samples(*samples), light)

    def renderer(self, plan: Plan, shape: tuple[int, ...]) -> TileFunction:
        gain = np.asarray(plan.gain)

        def light(tile: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> Any:
            band = plan.content[rows[0] : rows[-1] + 1].take(columns, axis=1)
            return gain * (band if len(band) == len(rows) else band[rows - rows[0]])

        return light


_matrix = functools.lru_cache(maxsize=4)(bilinear_matrix)


@jax.jit
def _render_tile(plan: Plan, tile: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
    curve, maps = plan.content
    return plan.gain * render(to_unit_range(tile), curve, transform_planes(maps, rows, columns))


class RecipeExpander(Expander):
    """Runs a `RecipeNet` on a grid of one fixed size, whatever the photo's.

    Args:
        cells: along each side of the recipe's maps.
        cell: samples along each side of a cell.
    """

    def __init__(
        self, network: RecipeNet, variables: Mapping[str, Any], *, cells: int = 96, cell: int = 6
    ) -> None:
        self.num_params = count_params(variables)
        self._variables, self._cells, self._side = jax.device_put(variables), cells, cells * cell

        @jax.jit
        def plan(variables: Mapping[str, Any], samples: jax.Array, peak: jax.Array) -> Plan:
            samples = to_unit_range(samples)
            recipes: Any = network.apply(variables, samples[None], cell, method="analyse")
            curve, maps = recipes.curve[0], calm_wide_regions(recipes.maps[0], samples, cell)
            # Each cell's centre, and one grey pixel at the photo's peak, taken not to rise.
            centres = samples[cell // 2 :: cell, cell // 2 :: cell].reshape(1, -1, 3)
            probes = jnp.hstack([centres, jnp.full((1, 1, 3), to_unit_range(peak))])
            light = render(
                probes, curve, jnp.pad(maps.reshape(len(maps), 1, -1), [(0, 0), (0, 0), (0, 1)])
            )
            return Plan(sdr_white_gain(probes, light), Recipe(curve, maps))

        self._plan = plan

    def plan(self, photo: np.ndarray, roll: int = 0) -> Plan:
        return self._plan(self._variables, sample_grid(photo, self._side, roll=roll), photo.max())

    def renderer(self, plan: Plan, shape: tuple[int, ...]) -> TileFunction:
        down, across = (_matrix(self._cells, size) for size in shape[:2])
        return lambda tile, rows, columns: _render_tile(plan, tile, down[rows], across[columns])
