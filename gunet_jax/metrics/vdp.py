"""The quality score Q of HDR-VDP 2.2 (Mantiuk et al. 2011; Narwaria et al. 2015)."""

import functools
import math
from typing import Any

import numpy as np
from scipy import ndimage, sparse

from gunet_jax.metrics import retina
from gunet_jax.metrics.pu import look_up
from gunet_jax.ops.resize import cubic

_FREQUENCIES = (0.1172, 0.2344, 0.4688, 0.9375, 1.875, 3.75, 7.5, 15, 30, 60)
_WEIGHTS = (0, 0, 0.0003, 0.0003, 0.0398, 0.2690, 0.2142, 0.2832, 0.2832, 0)
_P, _Q = 10**0.544068, 10**0.49576
_SELF_MASKING, _ORIENTATION_MASKING, _SCALE_MASKING = 10**0.189065, 10**0.449199, 10**1.52512
_FLOOR = 1e-12


@functools.lru_cache(maxsize=64)
def _bicubic_matrix(source: int, size: int) -> Any:
    """MATLAB's `imresize`: antialiased, with a mirrored border."""
    narrowing = min(size / source, 1)
    centres = (np.arange(size)[:, None] + 0.5) * source / size - 0.5
    reach = math.ceil(2 / narrowing)
    taps = np.floor(centres).astype(int) + np.arange(-reach, reach + 2)
    weights = cubic(narrowing * (centres - taps))
    weights /= weights.sum(axis=1, keepdims=True)
    columns = np.minimum(taps % (2 * source), (-1 - taps) % (2 * source))
    rows = np.broadcast_to(np.arange(size)[:, None], taps.shape)
    entries = (weights.ravel(), (rows.ravel(), columns.ravel()))
    return sparse.csr_array(entries, shape=(size, source))


def _resize(x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if x.shape == shape:
        return x
    rows, columns = map(_bicubic_matrix, x.shape, shape)
    return rows @ np.ascontiguousarray((columns @ x.T).T)


def _bands(response: retina.Response, ppd: float, surround: float) -> list[list[np.ndarray]]:
    """Adds the base band, which is weighted by sensitivity here instead of pixel by pixel."""
    adaptation = float(np.log10(response.adaptation.mean(dtype=np.float64)))
    weigh = retina.padded_filter(
        response.base.shape,
        functools.partial(retina.neural_sensitivity, log_adaptation=adaptation),
        math.sqrt(2) * ppd / 2 ** len(response.levels),
    )
    return [*response.levels, [weigh(response.base, surround).astype(np.float32)]]


def _masking(
    masks: list[list[np.ndarray]], level: int, orientation: int, s: np.ndarray
) -> np.ndarray:
    """How much a band's own, crossing and neighbouring contrast hides a difference in it."""
    own, scale = masks[level][orientation], 2.0**level
    crossing = np.maximum(sum(masks[level]) - own, 0)
    neighbouring = np.zeros_like(own)
    for other in (level - 1, level + 1):
        if 0 <= other < len(masks) - 1:  # The base band never masks.
            band = masks[other][min(orientation, len(masks[other]) - 1)]
            neighbouring += np.maximum(_resize(band, own.shape), 0) / 2.0**other
    return scale * (
        _SELF_MASKING * (s * own / scale) ** _Q
        + _ORIENTATION_MASKING * (s * crossing / scale) ** _Q
        + _SCALE_MASKING * (s * neighbouring) ** _Q
    )


class HdrVdp:
    """Scores images against one truth, whose response is computed once.

    Q is 100 for equal images. It depends on `ppd` and on the size, so compare at equal ones.
    """

    def __init__(self, truth: np.ndarray, *, ppd: float = 30) -> None:
        self._truth, self._ppd = truth, ppd
        self._response = retina.respond(truth, ppd)
        self._surround = float(self._response.base.mean())
        self._bands = _bands(self._response, ppd, self._surround)

    def __call__(self, test: np.ndarray) -> float:
        response = retina.respond(test, self._ppd)
        bands = _bands(response, self._ppd, self._surround)
        pairs = [list(zip(*level, strict=True)) for level in zip(bands, self._bands, strict=True)]
        masks = [
            [
                ndimage.uniform_filter(np.minimum(abs(t), abs(r)), 3, mode="constant").clip(0)
                for t, r in level
            ]
            for level in pairs
        ]
        adaptation = retina.log_luminance((response.adaptation + self._response.adaptation) / 2)
        changed = (abs(test - self._truth) > 0.001 * self._truth).any(axis=-1).astype(np.float32)
        grid, quality = np.linspace(-5, 5, 256), 100.0
        for level, orientations in enumerate(pairs):
            scale, shape = 2.0**level, orientations[0][0].shape
            frequency = self._ppd / 2 / scale
            weight, where = np.interp(frequency, _FREQUENCIES, _WEIGHTS), _resize(changed, shape)
            s = np.ones(shape, np.float32)
            if level < len(pairs) - 1:
                table = retina.neural_sensitivity(frequency, grid)
                s = look_up(_resize(adaptation, shape), grid, table)
            for orientation, (t, r) in enumerate(orientations):
                # The ratio is multiplied through by s^p, since s^-2p can overflow a float32.
                masking = s**_P * _masking(masks, level, orientation, s)
                difference = scale * abs(s * (t - r) / scale) ** _P / np.hypot(1, masking)
                error = np.linalg.norm((difference * where).astype(np.float64)) / t.size
                quality -= weight * math.log1p(error / _FLOOR)
        return float(quality)
