"""What `gunet_jax.load` returns for super-resolution, with or without references."""

import abc
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import scipy
from numpy.typing import ArrayLike

from gunet_jax.errors import InputError
from gunet_jax.inference.arrays import as_array, as_photo, count_params
from gunet_jax.inference.compiling import jit_network
from gunet_jax.inference.cpu.barrier import materialize
from gunet_jax.inference.tiles import map_tiles
from gunet_jax.media.files import MAX_PIXELS
from gunet_jax.ops.depth import with_depth
from gunet_jax.ops.resize import depth_to_space
from gunet_jax.refsr.data.bicubic import SCALE, enlarge
from gunet_jax.refsr.matching.merging import LONGEST_SIDE
from gunet_jax.training.task import Variables
from gunet_jax.training.weights import TrainingRun

Preparation = Callable[[np.ndarray, Sequence[np.ndarray]], Sequence[np.ndarray] | None]
"""Maps a small photo and references, all uint8, to the network's further inputs, if any."""


class ImageWithUsage(NamedTuple):
    image: np.ndarray
    """It is four times as high and wide as the small photo, and has its type and channels."""
    usage: np.ndarray
    """A map at the small size, from 0 where no reference was used to 1 where one was trusted."""


def _colour_and_alpha(photo: ArrayLike) -> tuple[np.ndarray, np.ndarray | None]:
    """Transparent pixels take the nearest visible colour, so that what they hide has no effect."""
    photo = as_array(photo)
    if photo.shape[2:] not in ((2,), (4,)):
        return as_photo(photo), None
    colour, alpha = as_photo(photo[..., :-1]), as_photo(photo[..., -1])
    hidden = alpha[..., 0] <= 0
    if hidden.all():
        return np.zeros_like(colour), alpha
    nearest = scipy.ndimage.distance_transform_edt(
        hidden, return_distances=False, return_indices=True
    )
    return colour[tuple(nearest)], alpha


def _enlarge_deep(photo: np.ndarray) -> np.ndarray:
    planes = np.moveaxis(with_depth(photo, np.float32), -1, 0)
    return with_depth(np.dstack([enlarge(plane) for plane in planes]), photo.dtype)


class Upscaler(abc.ABC):
    """Call it on a uint8, uint16 or [0, 1] float sRGB photo: grey or RGB, with or without alpha.

    References are such photos too, of any size. One that shows something else is ignored.
    """

    num_params: int = 0
    training: TrainingRun | None = None

    @abc.abstractmethod
    def _upscale_rgb(self, small: np.ndarray, references: Sequence[np.ndarray]) -> ImageWithUsage:
        """Upscales a checked RGB photo, with uint8 RGB references."""

    def upscale(
        self, small: ArrayLike, references: Iterable[ArrayLike] | None = ()
    ) -> ImageWithUsage:
        """Like a call, but also tells where the references were used."""
        if 0 < getattr(references, "ndim", 0) <= 3:
            raise InputError("references must be a list of photos: write references=[photo]")
        small = as_array(small)
        colour, alpha = _colour_and_alpha(small)
        height, width = SCALE * colour.shape[0], SCALE * colour.shape[1]
        if height * width > MAX_PIXELS or max(height, width) > LONGEST_SIDE:
            raise InputError(
                f"the result would be {width}x{height}, past the limit of"
                f" {MAX_PIXELS // 10**6} megapixels or {LONGEST_SIDE} pixels a side"
            )
        others = () if references is None else references
        image, usage = self._upscale_rgb(
            colour, [with_depth(_colour_and_alpha(other)[0], np.uint8) for other in others]
        )
        if np.shape(small)[2:] not in ((3,), (4,)):
            image = image[..., 1:2]
        elif (colour[..., 1:] == colour[..., :1]).all():  # The network must not tint a grey photo.
            image = image[..., 1:2].repeat(3, axis=-1)
        if alpha is not None:
            image = np.dstack([image, _enlarge_deep(alpha[..., :1])])
        return ImageWithUsage(image.reshape(height, width, *np.shape(small)[2:]), usage)

    def __call__(self, small: ArrayLike, references: Iterable[ArrayLike] | None = ()) -> np.ndarray:
        return self.upscale(small, references).image


class BicubicUpscaler(Upscaler):
    def _upscale_rgb(self, small: np.ndarray, references: Sequence[np.ndarray]) -> ImageWithUsage:
        image = enlarge(small) if small.dtype == np.uint8 else _enlarge_deep(small)
        return ImageWithUsage(image, np.zeros(small.shape[:2], np.float32))


@functools.partial(jit_network, static_argnums=(0,))
def _predict(
    network: nn.Module, variables: Variables, tile: jax.Array, rows: Any, columns: Any, *others: Any
) -> tuple[jax.Array, jax.Array]:
    """The variables are an argument, so that each validation does not compile again."""
    result: Any = network.apply(variables, *(x[None] for x in (tile, *others)))
    image = depth_to_space(materialize(with_depth(result.image[0], tile.dtype)), SCALE)
    return image, jnp.mean(result.confidence[0], axis=-1, keepdims=True)


class NetworkUpscaler(Upscaler):
    """Runs a network that returns a `Prediction` and tells its `reach`."""

    def __init__(self, network: nn.Module, variables: Variables, prepare: Preparation) -> None:
        self.num_params, self.prepare = count_params(variables), prepare
        self._network, self._variables = network, jax.device_put(variables)

    def render(self, small: np.ndarray, extras: Sequence[np.ndarray] | None) -> ImageWithUsage:
        """Runs the network on what `prepare` returned."""
        predict = functools.partial(_predict, self._network, self._variables)
        halo = self._network.reach(with_reference=bool(extras))
        image, usage = map_tiles(predict, small, *(extras or ()), halo=halo)
        return ImageWithUsage(image, usage[..., 0])

    def _upscale_rgb(self, small: np.ndarray, references: Sequence[np.ndarray]) -> ImageWithUsage:
        return self.render(small, self.prepare(with_depth(small, np.uint8), references))
