"""From the planes of an ordinary frame to those of an HDR one, pixel by pixel.

Planes are (H, W) or (H, W, 1) here, and are never interleaved, so that every loop is vectorised.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial import chebyshev

from gunet_jax.inference.compiling import jit_network
from gunet_jax.inference.cpu.barrier import materialize
from gunet_jax.inference.threads import run_in_threads
from gunet_jax.inference.tiles import TileFunction
from gunet_jax.itmo.encoding import pq_encode
from gunet_jax.itmo.rendering import extremes, mixed
from gunet_jax.media.color.primaries import BT2020, conversion, to_xyz
from gunet_jax.media.color.spaces import BT2020_CODE, PQ_CODE, SDR_WHITE_NITS
from gunet_jax.media.video.frames import Colors, Frame, affine
from gunet_jax.ops.color import linear_to_srgb, power, srgb_to_linear

HDR_COLORS = {
    "pq": Colors(BT2020_CODE, BT2020_CODE, PQ_CODE),
    "hlg": Colors(BT2020_CODE, BT2020_CODE, 18),
}
_HLG_NITS, _HLG_GAMMA = 1000, 1.2
_STRIP_PIXELS = 180_000
_KNEE = 0.0031308 ** (1 / 2.4)


def _polynomial(function: Callable, end: float, degree: int) -> Callable[[jax.Array], jax.Array]:
    """Follows the function from 0 to `end`. Its variable is centred, for float32's sake."""
    series = chebyshev.chebinterpolate(lambda u: function((u + 1) * end / 2), degree)
    coefficients = chebyshev.cheb2poly(series)[::-1].tolist()

    def evaluate(x: jax.Array) -> jax.Array:
        u = x * (2 / end) - 1
        return functools.reduce(lambda total, term: total * u + term, coefficients)

    return evaluate


# A table would be read one pixel at a time, and a power costs three times as much as these.
_srgb_toe = _polynomial(lambda x: 12.92 * x**2.4, _KNEE, 5)
_power_of_root = _polynomial(lambda root: root**0.8, 1, 7)
_pq_of_eighth_root = _polynomial(lambda root: pq_encode(10000 * root**8), 1, 13)


def _signal(to_rgb: jax.Array, planes: Sequence[jax.Array]) -> list[jax.Array]:
    return [jnp.clip(channel, 0, 1) for channel in affine(to_rgb, planes)]


def _linear(curve: Any, signal: jax.Array) -> jax.Array:
    if curve == 2.4:
        return signal * signal * _power_of_root(jnp.sqrt(signal))
    return srgb_to_linear(signal) if curve == "sRGB" else power(signal, curve)


def _pq_encode(nits: jax.Array) -> jax.Array:
    """`encoding.pq_encode`, to a twentieth of a 10-bit code."""
    return _pq_of_eighth_root(jnp.sqrt(jnp.sqrt(jnp.sqrt(nits / 10000))))


def _hlg_encode(nits: Sequence[jax.Array]) -> list[jax.Array]:
    """ITU-R BT.2100: the signal that its reference screen of 1000 cd/m^2 shows as this light."""
    luminance = mixed(nits, tuple(to_xyz(BT2020)[1].tolist())) / _HLG_NITS
    factor = power(jnp.maximum(luminance, 1e-12), 1 / _HLG_GAMMA - 1) / _HLG_NITS
    scene = [factor * channel for channel in nits]
    # A bright, pure colour lies outside HLG's range. Dimming all its channels keeps its hue.
    excess = jnp.maximum(extremes(scene)[1], 1)
    scene = [channel / excess for channel in scene]
    logs = (0.17883277 * jnp.log(jnp.maximum(12 * x, 1) - 0.28466892) + 0.55991073 for x in scene)
    return [
        jnp.where(x <= 1 / 12, jnp.sqrt(3 * x), log) for x, log in zip(scene, logs, strict=True)
    ]


def _in_strips(work: Callable[[slice, int], None], shape: tuple[int, ...]) -> None:
    """Calls `work(rows, repeated)`. The last strip repeats some rows, to have the same shape.

    Unlike tiles, strips are contiguous, so JAX reads them where they lie.
    """
    height, width = shape
    pixels = _STRIP_PIXELS if jax.default_backend() == "cpu" else height * width
    parts = -(-height // max(pixels // width, 1))
    # An even number of strips keeps two cores busy to the end.
    count = -(-height // (parts + parts % 2 if parts > 1 else 1))

    def run(top: int) -> None:
        start = min(top, height - count)
        work(slice(start, start + count), top - start)

    run_in_threads(run, range(0, height, count))


def _codes(x: jax.Array) -> jax.Array:
    return (x + 0.5).astype(jnp.int32).astype(jnp.uint16)


@functools.partial(jit_network, static_argnums=(0,), keep_trace=True, long_loops=True)
def _photo_planes(curve: Any, to_rgb: jax.Array, *planes: jax.Array) -> list[jax.Array]:
    signal = _signal(to_rgb, planes)
    if curve == 2.4:
        # sRGB has this exponent too, so only its toe is left to compute.
        signal = [jnp.where(x > _KNEE, 1.055 * x - 0.055, _srgb_toe(x)) for x in signal]
    elif curve != "sRGB":
        signal = [linear_to_srgb(x) for x in materialize([_linear(curve, x) for x in signal])]
    return [_codes(65535 * jnp.maximum(x, 0)) for x in signal]


def photo_of(frame: Frame) -> np.ndarray:
    """(H, W, 3) uint16 under sRGB's curve, in the frame's primaries, as a model expects it."""
    settings = frame.colors.space.curve, frame.colors.to_rgb()
    photo = np.empty((*frame.planes[0].shape, 3), np.uint16)

    def convert(rows: slice, repeated: int) -> None:
        planes = _photo_planes(*settings, *(plane[rows] for plane in frame.planes))
        cv2.merge([np.asarray(plane) for plane in planes], photo[rows])

    _in_strips(convert, photo.shape[:2])
    return photo


@functools.partial(jit_network, static_argnums=(0, 1), keep_trace=True, long_loops=True)
def _hdr_planes(
    curve: Any, transfer: str, to_rgb: Any, to_nits: Any, gain: jax.Array, *planes: jax.Array
) -> tuple[jax.Array, ...]:
    light = materialize([gain[..., 0] * _linear(curve, x) for x in _signal(to_rgb, planes)])
    nits = [jnp.clip(x, 0, 10000) for x in affine(to_nits, light)]
    signal = materialize(_hlg_encode(nits) if transfer == "hlg" else [_pq_encode(x) for x in nits])
    results = (*affine(HDR_COLORS[transfer].to_planes(), signal), extremes(nits)[1])
    return tuple(map(_codes, results))


def raised(
    frame: Frame, photo: np.ndarray, gain_of: TileFunction, transfer: str
) -> tuple[Frame, int, float]:
    """The HDR frame, and the most and the mean cd/m^2 of its pixels' brightest channels.

    `photo` is `photo_of(frame)`.
    """
    space, shape = frame.colors.space, photo.shape[:2]
    to_nits = np.pad(SDR_WHITE_NITS * conversion(space.primaries, BT2020).T, [(0, 0), (0, 1)])
    settings = space.curve, transfer, frame.colors.to_rgb(), to_nits
    numbers, columns = map(np.arange, shape)
    result, peaks, sums = np.empty((3, *shape), np.uint16), [], []

    def convert(rows: slice, repeated: int) -> None:
        gain = gain_of(photo[rows], numbers[rows], columns)
        planes = _hdr_planes(*settings, gain, *(plane[rows] for plane in frame.planes))
        result[0, rows], result[1, rows], result[2, rows], nits = map(np.asarray, planes)
        peaks.append(int(nits.max()))
        sums.append(cv2.sumElems(nits[repeated:])[0])

    _in_strips(convert, shape)
    frame = frame._replace(planes=list(result), colors=HDR_COLORS[transfer])
    return frame, max(peaks), sum(sums) / result[0].size
