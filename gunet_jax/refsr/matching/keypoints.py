"""The coarse match: planes that a small image and a reference share, found from SIFT keypoints.

SIFT is indifferent to rotation, scale and exposure. Positions are (x, y), pixel centres whole.
"""

from typing import NamedTuple

import cv2
import numpy as np

# Comparing keypoints costs the product of their numbers, so only a wide search keeps many.
_PIXELS_PER_KEYPOINT, _KEYPOINT_LIMITS = 200, (1500, 4000)
# Keypoints are sought in at most this many pixels, which bounds their cost.
_SMALL_BUDGET, _REFERENCE_BUDGET = 130_000, 1_000_000
_RATIO = 0.85
_FEWEST_INLIERS = 6
_MOST_PLANES = 3


class Keypoints(NamedTuple):
    positions: np.ndarray
    descriptors: np.ndarray
    """Each has unit length."""
    spacing: float
    """How many of the image's pixels lie along the side of one pixel that was searched."""


class Plane(NamedTuple):
    homography: np.ndarray
    """Maps positions in the small image to positions in the reference."""
    zoom: float
    """How many of the reference's pixels lie along the side of one small pixel."""

    def before(self, affine: np.ndarray) -> "Plane":
        """The same plane, from an image that `affine` maps to the small one."""
        return Plane(self.homography @ affine, self.zoom * np.sqrt(np.linalg.det(affine)))


def find_keypoints(photo: np.ndarray, spacing: float) -> Keypoints:
    height, width = photo.shape[:2]
    size = max(round(width / spacing), 1), max(round(height / spacing), 1)
    method = cv2.INTER_CUBIC if spacing < 1 else cv2.INTER_AREA
    searched = cv2.cvtColor(cv2.resize(photo, size, interpolation=method), cv2.COLOR_RGB2GRAY)
    # The contrast is stretched, or a dark exposure would fall under SIFT's threshold.
    searched = cv2.normalize(searched, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    most = int(np.clip(searched.size // _PIXELS_PER_KEYPOINT, *_KEYPOINT_LIMITS))
    sift = cv2.SIFT_create(most, contrastThreshold=0.01, enable_precise_upscale=True)
    points, descriptors = sift.detectAndCompute(searched, None)
    if not points:
        return Keypoints(np.zeros((0, 2)), np.zeros((0, 128), np.float32), spacing)
    positions = (cv2.KeyPoint_convert(points) + 0.5) * np.divide([[width, height]], [size]) - 0.5
    # The square root makes these RootSIFT descriptors (Arandjelovic and Zisserman 2012).
    return Keypoints(positions, np.sqrt(descriptors / descriptors.sum(1, keepdims=True)), spacing)


def _small_spacing(shape: tuple[int, ...]) -> float:
    """A small image is searched enlarged, because its finest features count too."""
    return max(0.5, np.sqrt(shape[0] * shape[1] / _SMALL_BUDGET))


def small_keypoints(photo: np.ndarray) -> Keypoints:
    return find_keypoints(photo, _small_spacing(photo.shape))


def reference_spacing(shape: tuple[int, ...], small_shape: tuple[int, ...]) -> float:
    """A reference has two spacings, so that its keypoints serve many small images.

    The finer is for an image so much smaller that it may show only a part of the reference.
    """
    side = np.sqrt(shape[0] * shape[1])
    coarse, fine = (
        max(side / np.sqrt(budget), min(2, side / 128), 1)
        for budget in (_SMALL_BUDGET, _REFERENCE_BUDGET)
    )
    return coarse if coarse < 5 * _small_spacing(small_shape) else fine


def _matches(small: Keypoints, reference: Keypoints) -> np.ndarray:
    """Returns (N, 2, 2) pairs of positions that are mutually nearest and pass Lowe's ratio test."""
    if min(len(small.positions), len(reference.positions)) < _FEWEST_INLIERS:
        return np.zeros((0, 2, 2))
    cosines = small.descriptors @ reference.descriptors.T
    ours, nearest = np.arange(len(cosines)), cosines.argmax(1)
    best = cosines[ours, nearest]
    mutual = best == cosines.max(0)[nearest]  # `argmax` down columns is twenty times slower.
    cosines[ours, nearest] = -1
    kept = mutual & (1 - best < _RATIO**2 * (1 - cosines.max(1)))
    # A point with two orientations is listed twice, and must not vote twice.
    return np.unique(np.stack([small.positions, reference.positions[nearest]], 1)[kept], axis=0)


def find_planes(small: Keypoints, reference: Keypoints) -> list[Plane]:
    """Finds the homography that most matches agree on, then that of the rest, and so on."""
    matches, planes = _matches(small, reference), []
    for _ in range(_MOST_PLANES):
        if len(matches) < _FEWEST_INLIERS:
            break
        homography, inliers = cv2.findHomography(
            matches[:, 0], matches[:, 1], cv2.USAC_ACCURATE, reference.spacing, maxIters=2000
        )
        if homography is None or inliers.sum() < _FEWEST_INLIERS:
            break
        inliers = inliers.ravel() > 0
        depth = homography[2] @ [*matches[inliers, 0].mean(0), 1]
        area = np.linalg.det(homography) / depth**3  # It is negative for a mirror image.
        if area > 0:
            planes.append(Plane(homography / depth, float(np.sqrt(area))))
        matches = matches[~inliers]
    return planes
