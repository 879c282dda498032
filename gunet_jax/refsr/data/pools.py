"""The shipped model's training data: squares cut from photos and their aligned references."""

import concurrent.futures
import functools
import os

import jax
import numpy as np
from ml_collections import ConfigDict

from gunet_jax.media.photo import through_jpeg
from gunet_jax.refsr.data.bicubic import SCALE, downscale, enlarge, resize, trim
from gunet_jax.refsr.data.crops import Square, stack
from gunet_jax.refsr.data.second_views import second_view, with_noise
from gunet_jax.refsr.data.subjects import Dataset
from gunet_jax.refsr.matching.merging import Aligned, align, with_downscaled

_SQUARES_PER_PHOTO = 6
_CANDIDATES_PER_SQUARE = 3
_LONGEST_SIDE = 1024
_UNRELATED_SHARE = 0.03


def _rescaled(photo: np.ndarray, factor: float, shortest: int) -> np.ndarray:
    height, width = photo.shape[:2]
    factor = max(factor * min(_LONGEST_SIDE / max(height, width), 1), shortest / min(height, width))
    return trim(resize(photo, round(factor * height), round(factor * width)))


def _aligned(
    rng: np.random.Generator, whole: Square, source: np.ndarray, other: np.ndarray | None
) -> Aligned:
    """Aligns `other` if it matches, or else a made-up view. A few are wrong on purpose."""
    found = None
    if rng.random() > _UNRELATED_SHARE:
        found = None if other is None else align(whole.small, [other], keep_blurred=True)
        found = found or align(whole.small, [second_view(rng, source)], keep_blurred=True)
    return found or with_downscaled(whole.truth[::-1].copy(), np.ones(whole.small.shape[:2]))


def _cut(rng: np.random.Generator, whole: Square, side: int) -> list[Square]:
    """Cuts squares, mostly where there is detail to learn and where the reference reaches."""
    height, width = whole.small.shape[:2]
    count = _SQUARES_PER_PHOTO * _CANDIDATES_PER_SQUARE
    corners = rng.integers((height - side + 1, width - side + 1), size=(count, 2))

    def window(corner: np.ndarray, image: np.ndarray) -> np.ndarray:
        (top, left), size = corner * (len(image) // height), side * (len(image) // height)
        return image[top : top + size, left : left + size].copy()

    missing = np.abs(enlarge(whole.small)[..., 1].astype(np.int16) - whole.truth[..., 1])
    odds = np.array([window(corner, missing).mean() + 0.5 for corner in corners])
    if isinstance(whole.extras, Aligned):
        odds *= [window(corner, whole.extras.covered).mean() + 0.1 for corner in corners]
    chosen = rng.choice(corners, _SQUARES_PER_PHOTO, replace=False, p=odds / odds.sum())
    return [jax.tree.map(functools.partial(window, corner), whole) for corner in chosen]


def draw_squares(dataset: Dataset, config: ConfigDict, index: int, *, references: bool) -> Square:
    """Makes the pool with this index, from `config.pool_photos` photos."""
    side = config.crop // SCALE * 3 // 2

    def squares_of_a_photo(number: int) -> list[Square]:
        rng = np.random.default_rng([index, number])
        if dataset.singles and rng.random() < config.photo_share:
            subject = [dataset.singles[rng.integers(len(dataset.singles))]]
        else:
            subject = dataset.training[rng.integers(len(dataset.training))]
        photo, *others = (
            subject[i].read() for i in rng.permutation(len(subject))[: 1 + references]
        )
        # Resizing hides the source's own compression, and varies the scale of its detail.
        factor = min(rng.uniform(0.55, 1.2), 1)
        truth = _rescaled(photo, factor, SCALE * side)
        whole = Square(truth, downscale(truth))
        if rng.random() < config.jpeg_share:
            noisy = with_noise(rng, whole.small, max(rng.uniform(-2, 2), 0))
            whole = Square(truth, through_jpeg(noisy, quality=int(rng.integers(55, 98))))
        if references:
            closer = min(factor * max(rng.uniform(0.5, 1.5), 1), 1)
            other = _rescaled(others[0], closer, SCALE * side) if others else None
            source = _rescaled(photo, min(1.3 * factor, 1), SCALE * side)
            whole = whole._replace(extras=_aligned(rng, whole, source, other))
        return _cut(rng, whole, side)

    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as workers:
        photos = workers.map(squares_of_a_photo, range(config.pool_photos))
        return stack(square for squares in photos for square in squares)
