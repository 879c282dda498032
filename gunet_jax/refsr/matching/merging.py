"""References redrawn from the small image's point of view, and merged into one picture."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from gunet_jax.refsr.data.bicubic import SCALE, enlarge
from gunet_jax.refsr.matching import flow
from gunet_jax.refsr.matching.keypoints import (
    LEAST_ZOOM,
    Keypoints,
    Plane,
    find_planes,
    reference_keypoints,
    small_keypoints,
)

# A reference is downscaled to this zoom before it is read, or its finest detail would alias.
_MOST_ZOOM = 1.4
_SHORTEST_SIDE = 16
_LEAST_LIKENESS, _LEAST_LIKENESS_OF_A_GUESS = 0.15, 0.7
# A sharp photo's `_surplus` is above 1. A reference with less than this seldom helps.
_LEAST_SURPLUS = 0.55
LONGEST_SIDE = 32_000
"""`cv2.remap` takes no result or reference with a longer side."""


class Aligned(NamedTuple):
    warped: np.ndarray
    """The merged references, as (4h, 4w, 3) uint8."""
    downscaled: np.ndarray
    """`warped`, downscaled as the small image was, as (h, w, 3) floats."""
    covered: np.ndarray
    """An (h, w, 1) float mask, which is 1 where any reference reaches."""


def _grey(photo: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)


def _stretch(width: float, height: float) -> np.ndarray:
    """The homography of resizing by these factors."""
    return np.array([[width, 0, (width - 1) / 2], [0, height, (height - 1) / 2], [0, 0, 1]])


def _warps(
    small: np.ndarray, keypoints: Keypoints, reference: np.ndarray, keep_blurred: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the reference warped along each shared plane, with its weight at each pixel."""
    height, width = reference.shape[:2]
    planes = find_planes(keypoints, reference_keypoints(_grey(reference), keypoints))
    least_likeness = _LEAST_LIKENESS if planes else _LEAST_LIKENESS_OF_A_GUESS
    zoom = np.sqrt(height * width / small.size) / SCALE
    if not planes and zoom > LEAST_ZOOM:
        # A tiny image has too few keypoints, but the two photos may still be framed alike.
        planes = [Plane(_stretch(width / small.shape[1], height / small.shape[0]), zoom)]
    for homography, zoom in planes:
        factor = min(1, _MOST_ZOOM / zoom, LONGEST_SIDE / max(height, width))
        size = max(round(factor * width), 1), max(round(factor * height), 1)
        source = cv2.resize(reference, size, interpolation=cv2.INTER_AREA)
        homography = _stretch(size[0] / width, size[1] / height) @ homography
        places = flow.follow(small, _grey(source) / np.float32(255), homography)
        warped = flow.warp(source, places, cv2.INTER_CUBIC)
        covered = flow.coverage(source, places)
        grey = _grey(warped) / np.float32(255)
        downscaled = flow.downscale_plane(grey)
        alike = flow.likeness(small, downscaled, covered) > least_likeness
        if alike and (keep_blurred or _surplus(grey, downscaled, covered) > _LEAST_SURPLUS):
            merit = _sharpness(grey, downscaled) / flow.mismatch(small, downscaled, covered)
            yield warped, covered * merit**2


def _mean_square(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Returns the image's mean square under each pixel of a coarser grid of this shape."""
    return cv2.resize(image**2, shape[::-1], interpolation=cv2.INTER_AREA)


def _surplus(large: np.ndarray, downscaled: np.ndarray, covered: np.ndarray) -> float:
    """Returns the ratio of the detail that downscaling loses to the finest detail that it keeps."""
    lost = _mean_square(large - enlarge(downscaled), downscaled.shape)
    kept = flow.fine(downscaled) ** 2
    return float(np.sqrt((covered * lost).sum() / ((covered * kept).sum() + 1e-12)))


def _sharpness(large: np.ndarray, downscaled: np.ndarray) -> np.ndarray:
    """Compares fine edges with coarse ones, since a blurred reference matches but adds little."""

    def energy(image: np.ndarray) -> np.ndarray:
        return cv2.blur(_mean_square(cv2.Laplacian(image, -1), downscaled.shape), (15, 15))

    return np.sqrt((energy(large) + 1e-6) / (energy(downscaled) + 1e-4))


def with_downscaled(warped: np.ndarray, covered: np.ndarray) -> Aligned:
    planes = [flow.downscale_plane(plane / np.float32(255)) for plane in cv2.split(warped)]
    return Aligned(warped, np.dstack(planes), covered[..., None].astype(np.float32))


def align(
    small: np.ndarray, references: Sequence[np.ndarray], *, keep_blurred: bool = False
) -> Aligned | None:
    """Blends the warps that match best at each pixel. Returns None if no reference matches.

    Args:
        small: (h, w, 3) uint8.
        references: each (H, W, 3) uint8, of any size.
        keep_blurred: for training, since a sharp reference has blurred parts too.
    """
    if not references or min(small.shape[:2]) < _SHORTEST_SIDE:
        return None
    keypoints, grey = small_keypoints(_grey(small)), _grey(small / np.float32(255))
    merged, total = None, np.zeros_like(grey)
    for reference in references:
        for warped, weight in _warps(grey, keypoints, reference, keep_blurred):
            total += weight
            if merged is None:
                merged = np.ascontiguousarray(warped)
            else:
                share = cv2.resize(weight / (total + 1e-20), None, fx=SCALE, fy=SCALE)
                merged = cv2.blendLinear(warped, merged, share, 1 - share)
    return None if merged is None else with_downscaled(merged, total > 0)
