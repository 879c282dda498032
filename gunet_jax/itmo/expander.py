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

from gunet_jax.inference.arrays import as_photo, count_params
from gunet_jax.inference.compiling import jit_network
from gunet_jax.inference.cpu.gathers import interpolate
from gunet_jax.inference.tiles import TileFunction, map_tiles, sample_grid
from gunet_jax.itmo import display
from gunet_jax.itmo.recipe_net import Recipe, RecipeNet, calm_wide_regions, render
from gunet_jax.itmo.scaling import sdr_white_gain
from gunet_jax.ops.color import to_unit_range
from gunet_jax.ops.resize import bilinear_rows, source_positions
from gunet_jax.training.weights import TrainingRun

_GAIN_SAMPLES = 192


class Plan(NamedTuple):
    gain: jax.Array
    """The factor that makes 1.0 SDR white."""
    content: Any
    """Whatever the expander renders from."""


class Renditions(NamedTuple):
    """What one photo expands to. Both are computed a tile at a time, by `map_tiles`."""

    light: TileFunction
    """(rows, columns, 3) scene light in the photo's primaries, in which 1.0 is SDR white."""
    screen_gain: TileFunction
    """(rows, columns, 1) the factor, of at least 1, by which an HDR screen raises the photo."""


def _is_panorama(photo: Any) -> Any:
    """2:1, with a left edge that continues the right as well as its own neighbours do."""
    height, width = map(photo.__array_namespace__().asarray, photo.shape[:2])
    edges = photo.take(np.arange(-2, 2) % width, axis=1, mode="clip").astype(np.float32)
    steps = abs(edges[:, 1:] - edges[:, :-1]).mean(axis=(0, 2))
    wraps = steps[1] <= 2 * (steps[0] + steps[2]) + 0.01 * edges[:, 2].mean()
    return (width == 2 * height) & (height >= 16) & wraps


@jax.jit
def _cross_fade(a: jax.Array, b: jax.Array, columns: jax.Array, width: int) -> jax.Array:
    """`b` at the image's sides, and `a` in its middle."""
    return a + jnp.cos(jnp.pi * (columns[None, :, None] + 0.5) / width) ** 2 * (b - a)


class Expander(abc.ABC):
    """Call it on an HxWx3 uint8, uint16 or [0, 1] float sRGB photo.

    Returns HxWx3 float32 linear BT.709 light in which 1.0 is SDR white.
    """

    num_params: int = 0
    training: TrainingRun | None = None
    traces_any_size = False
    """Whether `traced` takes a photo whose height and width are symbols."""

    @abc.abstractmethod
    def plan(self, photo: np.ndarray, roll: int = 0) -> Plan:
        """Studies a checked photo, as if its first `roll` columns were moved to its end."""

    @abc.abstractmethod
    def renderer(self, plan: Plan, shape: tuple[int, ...]) -> TileFunction:
        """Gives the light of any tile of a photo of this shape."""

    def tiles(self, photo: np.ndarray) -> TileFunction:
        """Gives the light of any tile of a checked photo."""
        direct = self.renderer(self.plan(photo), photo.shape)
        return self._without_seam(photo, direct) if _is_panorama(photo) else direct

    def traced(self, photo: Any) -> jax.Array:
        """What a call returns, as one tile of a traced photo, for export."""
        height, width = photo.shape[:2]
        arange = jnp.arange if self.traces_any_size else np.arange
        whole: tuple[Any, Any, Any] = (photo, arange(height), arange(width))
        direct = self.renderer(self.plan(photo), photo.shape)
        if isinstance(width, int) and width != 2 * height:
            return direct(*whole)
        return jax.lax.cond(
            _is_panorama(photo),
            lambda: self._without_seam(photo, direct)(*whole),
            lambda: direct(*whole),
        )

    def _without_seam(self, photo: np.ndarray, direct: TileFunction) -> TileFunction:
        """A second plan has its border on the opposite side; each fades out towards its own."""
        width = photo.shape[1]
        turned = self.renderer(self.plan(photo, width // 2), photo.shape)
        return lambda tile, rows, columns: _cross_fade(
            direct(tile, rows, columns),
            turned(tile, rows, columns - width // 2 + width * (columns < width // 2)),
            columns,
            width,
        )

    def renditions(
        self, photo: np.ndarray, *, strength: float = 1.0, peak_nits: float = 1000.0
    ) -> Renditions:
        """Studies a checked photo once, for any number of results."""
        display.check_settings(strength, peak_nits)
        light_of, headroom = self.tiles(photo), peak_nits / display.SDR_WHITE_NITS

        def light(tile: np.ndarray, *place: np.ndarray) -> jax.Array:
            full = light_of(tile, *place)
            return full if strength == 1 else display.with_strength(tile, full, strength)

        def screen_gain(tile: np.ndarray, *place: np.ndarray) -> jax.Array:
            return display.gain_from_light(tile, light(tile, *place), headroom)

        return Renditions(light, screen_gain)

    def __call__(self, photo: ArrayLike, *, strength: float = 1.0) -> np.ndarray:
        photo = as_photo(photo)
        return map_tiles(self.renditions(photo, strength=strength).light, photo)

    def for_screen(
        self, photo: ArrayLike, *, strength: float = 1.0, peak_nits: float = 1000.0
    ) -> np.ndarray:
        """The linear light that an HDR screen shows, in which 1.0 is SDR white."""
        photo = as_photo(photo)
        gain = self.renditions(photo, strength=strength, peak_nits=peak_nits).screen_gain
        return map_tiles(lambda tile, *place: display.raised(tile, gain(tile, *place)), photo)


@jax.jit
def _gain_of_samples(photo: jax.Array, light: jax.Array) -> jax.Array:
    return sdr_white_gain(to_unit_range(photo), light)


class WholeImageExpander(Expander):
    """For a method that maps the whole photo to relative light at once."""

    def __init__(self, method: Callable[[np.ndarray], Any], num_params: int = 0) -> None:
        self._method, self.num_params = method, num_params

    def plan(self, photo: np.ndarray, roll: int = 0) -> Plan:
        xp: Any = photo.__array_namespace__()  # NumPy, which compiles nothing, unless it is traced.
        photo = xp.roll(photo, -roll, axis=1) if roll else photo
        light = xp.asarray(self._method(photo), np.float32)
        peak = xp.unravel_index(photo.argmax(), photo.shape)[:2]
        samples = (
            xp.vstack([sample_grid(x, _GAIN_SAMPLES).reshape(-1, 3), x[peak]])
            for x in (photo, light)
        )
        return Plan(_gain_of_samples(*samples), light)

    def renderer(self, plan: Plan, shape: tuple[int, ...]) -> TileFunction:
        gain = plan.content.__array_namespace__().asarray(plan.gain)

        def light(tile: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> Any:
            band = plan.content[rows[0] : rows[-1] + 1].take(columns, axis=1)
            return gain * (band if len(band) == len(rows) else band[rows - rows[0]])

        return light


@jit_network
def _render_tile(
    plan: Plan, size: tuple[int, int], tile: jax.Array, rows: jax.Array, columns: jax.Array
) -> jax.Array:
    curve, maps = plan.content
    across = bilinear_rows(maps.shape[2], size[1], columns)
    maps = jnp.matmul(maps, across.T, precision="highest")
    maps = interpolate(maps, source_positions(maps.shape[1], size[0], rows), 1)
    return plan.gain * render(to_unit_range(tile), curve, maps)


class RecipeExpander(Expander):
    """Runs a `RecipeNet` on a grid of one fixed size, whatever the photo's.

    Args:
        cells: along each side of the recipe's maps.
        cell: samples along each side of a cell.
    """

    traces_any_size = True

    def __init__(
        self, network: RecipeNet, variables: Mapping[str, Any], *, cells: int = 96, cell: int = 6
    ) -> None:
        self.num_params = count_params(variables)
        self._variables, self._side = jax.device_put(variables), cells * cell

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
        return functools.partial(_render_tile, plan, shape[:2])
