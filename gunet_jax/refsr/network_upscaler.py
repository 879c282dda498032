"""Upscalers that run a network: the shipped kind, and the paper's."""

import abc
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from gunet_jax.errors import InputError
from gunet_jax.inference.arrays import check_batch, count_params
from gunet_jax.inference.compiling import is_traced, jit_network
from gunet_jax.inference.cpu.barrier import materialize
from gunet_jax.inference.tiles import Span, cut_tile, tile_spans
from gunet_jax.ops.color import to_unit_range
from gunet_jax.ops.depth import with_depth
from gunet_jax.ops.resize import depth_to_space
from gunet_jax.refsr import wrapping
from gunet_jax.refsr.assembly import Plan
from gunet_jax.refsr.cues import measure_cues
from gunet_jax.refsr.matching.matches import Match, find_matches
from gunet_jax.refsr.matching.merging import warp_window
from gunet_jax.refsr.matching.reference import Reference
from gunet_jax.refsr.matching.tracking import Tracker
from gunet_jax.refsr.network import GuidedSR
from gunet_jax.refsr.paper.network import PaperSR, match
from gunet_jax.refsr.upscaler import Planner, References, Upscaler
from gunet_jax.training.task import Variables

# A clip's cues move this far towards each frame's own, since key frames are coded otherwise.
_CUE_RATE = 0.1


class Trained(NamedTuple):
    network: Any
    variables: Variables


@functools.partial(jit_network, static_argnums=(0,), long_loops=True)
def predict_tile(network: Any, variables: Variables, tile: jax.Array, *others: Any) -> tuple:
    """Returns the image and the usage. New variables, as in validation, do not compile again."""
    result: Any = network.apply(variables, *(x[None] for x in (tile, *others)))
    image = depth_to_space(materialize(with_depth(result.image[0], tile.dtype)), network.scale)
    return image, jnp.mean(result.confidence[0], axis=-1)


def _plan_with(
    trained: Trained, small: np.ndarray, others: Callable[[tuple[Span, ...]], Sequence], halo: int
) -> Plan:
    """`others` gives the network's further inputs for a tile."""

    def tile(spans: tuple[Span, ...]) -> tuple[np.ndarray, np.ndarray]:
        image, usage = predict_tile(*trained, cut_tile(small, 1, spans), *others(spans))
        return np.asarray(image), np.asarray(usage)

    return Plan(tile, trained.network.scale, halo)


class NetworkUpscaler(Upscaler):
    """`variables` are those of the network with the largest scale, which is `network`."""

    def __init__(self, network: GuidedSR | PaperSR, variables: Variables) -> None:
        self.network, self.variables = network, jax.device_put(variables)
        self.scale, self.num_params = network.scale, count_params(variables)

    @abc.abstractmethod
    def _inputs_alone(self, photos: jax.Array) -> tuple:
        """The network's further inputs when there is no reference."""

    def _apply_as_tiled(self, variables: Variables, photos: jax.Array) -> jax.Array:
        """A photo that is smaller than its tile is mirrored to fill it, as in a call."""
        size = photos.shape[1:3]
        last = tile_spans(size, self.network.reach(with_reference=False))[-1]
        missing = [(0, span.pixels.stop - length) for span, length in zip(last, size, strict=True)]
        filled = jnp.pad(photos, [(0, 0), *missing, (0, 0)], "symmetric")
        result: Any = self.network.apply(variables, filled, *self._inputs_alone(photos))
        return depth_to_space(result.image[:, : size[0], : size[1]], self.scale)

    def apply(self, variables: Variables, photos: ArrayLike) -> jax.Array:
        """A pure function from (N, H, W, 3) photos to what a call with no reference gives."""
        photos = to_unit_range(check_batch(photos))
        plain, wraps = self._apply_as_tiled(variables, photos), jax.vmap(wrapping.wraps)(photos)

        def with_wrapped() -> jax.Array:
            big = self._apply_as_tiled(variables, jax.vmap(wrapping.continued)(photos, wraps))
            inner = slice(margin := self.scale * wrapping.MARGIN, -margin)
            return jnp.where(wraps.any(axis=1)[:, None, None, None], big[:, inner, inner], plain)

        big = jax.lax.cond(wraps.any(), with_wrapped, lambda: plain).clip(0, 1)
        is_grey = (photos == photos[..., :1]).all(axis=(1, 2, 3), keepdims=True)
        return jnp.where(is_grey, big[..., 1:2], big)

    def __call__(self, small: Any, references: References = (), *, scale: Any = None) -> Any:
        if not is_traced(small):
            return super().__call__(small, references, scale=scale)
        if self.analyse(references) or self.checked_scale(scale) != self.scale:
            raise InputError(f"JAX can trace only a call at scale {self.scale} with no reference")
        big = with_depth(
            self.apply(self.variables, small.reshape(-1, *small.shape[-3:])), small.dtype
        )
        return big if small.ndim == 4 else big[0]


class GuidedUpscaler(NetworkUpscaler):
    """Runs the cheapest of its networks that enlarges enough."""

    def __init__(self, *networks: Trained) -> None:
        self._networks = sorted(
            (Trained(network, jax.device_put(variables)) for network, variables in networks),
            key=lambda trained: trained.network.scale,
        )
        super().__init__(*self._networks[-1])

    def _inputs_alone(self, photos: jax.Array) -> tuple:
        return (jax.vmap(measure_cues)(photos),)

    def _chosen(self, scale: float) -> Trained:
        return next(trained for trained in self._networks if trained.network.scale >= scale)

    def _usable(self, references: Sequence[Reference], scale: float) -> Sequence[Reference]:
        return references if self._chosen(scale).network.trust_blocks else ()

    def _plan_matched(
        self, small: np.ndarray, codes: np.ndarray, cues: Any, matches: list[Match], scale: float
    ) -> Plan:
        network = (trained := self._chosen(scale)).network

        def others(spans: tuple[Span, ...]) -> Sequence:
            aligned = warp_window(codes, matches, network.scale, *(s.pixels for s in spans))
            whole = tuple(span._replace(start=0) for span in spans)
            zooms = zip(aligned or (), (network.scale, 1), strict=False)
            return cues, *(cut_tile(image, zoom, whole) for image, zoom in zooms)

        return _plan_with(trained, small, others, network.reach(with_reference=bool(matches)))

    def _plan(self, small: np.ndarray, references: Sequence[Reference], scale: float) -> Plan:
        references = self._usable(references, scale)
        codes = with_depth(small, np.uint8) if references else small
        matches = find_matches(codes, references)
        return self._plan_matched(small, codes, measure_cues(small), matches, scale)

    def _clip_planner(self, references: Sequence[Reference], scale: float) -> Planner:
        tracker, cues = Tracker(self._usable(references, scale)), None

        def plan(frame: np.ndarray) -> Plan:
            nonlocal cues
            codes, own = with_depth(frame, np.uint8), measure_cues(frame)
            matches, is_cut = tracker.advance(codes)
            cues = own if cues is None or is_cut else cues + _CUE_RATE * (own - cues)
            return self._plan_matched(frame, codes, cues, matches, scale)

        return plan


class PaperUpscaler(NetworkUpscaler):
    network: PaperSR

    def _inputs_alone(self, photos: jax.Array) -> tuple:
        if self.network.reference != "none":
            raise InputError("this network matches patches on the host: call it instead of apply")
        return ()

    def _plan(self, small: np.ndarray, references: Sequence[Reference], scale: float) -> Plan:
        extras = match(self.network, with_depth(small, np.uint8), [x.photo for x in references])
        return _plan_with(
            Trained(self.network, self.variables),
            small,
            lambda spans: [cut_tile(x, len(x) // len(small), spans) for x in extras],
            self.network.reach(with_reference=bool(extras)),
        )
