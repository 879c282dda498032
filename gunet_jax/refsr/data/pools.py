"""The shipped model's training data: squares cut from photos and their aligned references."""

import concurrent.futures
import functools
import os

import cv2
import jax
import numpy as np
from ml_collections import ConfigDict

from gunet_jax.refsr.cues import measure_cues
from gunet_jax.refsr.data.bicubic import trim
from gunet_jax.refsr.data.crops import Square, stack
from gunet_jax.refsr.data.degradations import random_small
from gunet_jax.refsr.data.drawn_scenes import draw_scene
from gunet_jax.refsr.data.second_views import maybe_softened, second_view
from gunet_jax.refsr.data.subjects import Dataset
from gunet_jax.refsr.matching.merging import Aligned, align

_PIXELS_PER_PHOTO, _MOST_SQUARES = 300_000, 12
_CANDIDATES_PER_SQUARE = 3
_LONGEST_SIDE = 1024
_UNRELATED_SHARE, _GREY_SHARE, _GLIMPSED_SHARE = 0.03, 0.02, 0.15
_RECOLOURED_SHARE = 0.25


def _rescaled(photo: np.ndarray, factor: float, shortest: int) -> np.ndarray:
    height, width = photo.shape[:2]
    factor = max(factor * min(_LONGEST_SIDE / max(height, width), 1), shortest / min(height, width))
    if factor < 1:
        # OpenCV's filter does not widen as it shrinks, so this keeps it from aliasing.
        photo = cv2.GaussianBlur(photo, (0, 0), 0.4 * (factor**-2 - 1) ** 0.5)
    size = round(factor * width), round(factor * height)
    return cv2.resize(photo, size, interpolation=cv2.INTER_CUBIC)


def _aligned(
    rng: np.random.Generator, whole: Square, source: np.ndarray, other: np.ndarray | None
) -> Aligned:
    """Aligns `other` if it matches, or else a made-up view. A few are wrong on purpose."""
    found, scale = None, len(whole.truth) // len(whole.small)

    def match(view: np.ndarray) -> Aligned | None:
        return align(whole.small, [maybe_softened(rng, view, scale)], scale, keep_blurred=True)

    if rng.random() > _UNRELATED_SHARE:
        found = (None if other is None else match(other)) or match(second_view(rng, source))
    if not found:
        return Aligned(whole.truth[::-1].copy(), np.ones((*whole.small.shape[:2], 1), np.float32))
    # A network that saw the detail fade where the reference ends would learn to undo that.
    return found._replace(covered=(found.covered > 0).astype(np.float32))


def _cut(rng: np.random.Generator, whole: Square, side: int) -> list[Square]:
    """Cuts squares, mostly where there is detail to learn and where the reference reaches."""
    height, width = whole.small.shape[:2]
    count = np.clip(_PIXELS_PER_PHOTO // (side * len(whole.truth) // height) ** 2, 1, _MOST_SQUARES)
    ends = height - side + 1, width - side + 1
    corners = rng.integers(ends, size=(count * _CANDIDATES_PER_SQUARE, 2))

    def window(corner: np.ndarray, image: np.ndarray) -> np.ndarray:
        (top, left), size = corner * (len(image) // height), side * (len(image) // height)
        return image[top : top + size, left : left + size].copy()

    green = np.ascontiguousarray(whole.truth[..., 1])
    missing = cv2.absdiff(green, cv2.blur(green, (len(green) // height + 1,) * 2))
    odds = np.array([window(corner, missing).mean() + 0.5 for corner in corners])
    if isinstance(whole.extras, Aligned):
        odds *= [window(corner, whole.extras.covered).mean() + 0.1 for corner in corners]
    chosen = rng.choice(corners, count, replace=False, p=odds / odds.sum())
    squares = [jax.tree.map(functools.partial(window, corner), whole) for corner in chosen]

    def cues() -> np.ndarray:
        """Some come from a corner only, since those of a tiny photo are as uncertain."""
        most = rng.integers(16, 96) if rng.random() < _GLIMPSED_SHARE else None
        return measure_cues(whole.small[:most, :most])

    return [square._replace(cues=(cues(),)) for square in squares]


def draw_squares(
    dataset: Dataset, config: ConfigDict, index: int, *, scale: int, references: bool
) -> Square:
    """Makes the pool with this index, from `config.pool_photos` photos."""
    side = config.crop // scale * 3 // 2

    def squares_of_a_photo(number: int) -> list[Square]:
        rng = np.random.default_rng([index, number])
        if dataset.singles and rng.random() < config.photo_share:
            subject = [dataset.singles[rng.integers(len(dataset.singles))]]
        else:
            subject = dataset.training[rng.integers(len(dataset.training))]
        photo, *others = (
            subject[i].read() for i in rng.permutation(len(subject))[: 1 + references]
        )
        if rng.random() < config.drawn_share:
            photo, others = draw_scene(rng, photo), []
        if rng.random() < _RECOLOURED_SHARE:
            order = rng.permutation(3)
            photo, *others = (x.take(order, axis=-1) for x in (photo, *others))
        # Resizing hides the source's own compression, and varies the scale of its detail.
        factor = min(rng.uniform(0.55, 1.2), 1)
        truth = trim(_rescaled(photo, factor, scale * side), scale)
        if rng.random() < _GREY_SHARE:
            truth = truth[..., 1:2].repeat(3, axis=-1)
        shares = config.jpeg_share, config.uncompressed_share
        whole = Square(truth, random_small(rng, truth, scale, *shares))
        if references:
            closer = min(factor * max(rng.uniform(0.5, 1.5), 1), 1)
            other = _rescaled(others[0], closer, scale * side) if others else None
            source = _rescaled(photo, min(1.3 * factor, 1), scale * side)
            whole = whole._replace(extras=_aligned(rng, whole, source, other))
        return _cut(rng, whole, side)

    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as workers:
        photos = workers.map(squares_of_a_photo, range(config.pool_photos))
        return stack(square for squares in photos for square in squares)
