"""The fine match: how far each pixel lies from where a plane puts it.

Images are (H, W) float32 grey. A flow is (h, w, 2) in small pixels, and is applied before the
homography. The reference is always downscaled as the small image was before the two are compared,
so that both carry the same aliasing; that is what makes the match good to a fraction of a pixel.
"""

import cv2
import numpy as np

from gunet_jax.refsr.data.bicubic import SCALE, downscale_matrix

_REFINEMENTS = 2
# These are variances of fine detail: that of noise, and that below which there is no texture.
_NOISE, _FLAT = 1e-5, 1e-5


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def fine(image: np.ndarray) -> np.ndarray:
    return image - blur(image, 0.8)


def downscale_plane(large: np.ndarray) -> np.ndarray:
    rows, columns = map(downscale_matrix, large.shape)
    return np.ascontiguousarray(rows @ large @ columns.T)


def positions(homography: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Where each small pixel, and a border of one more, falls in the reference."""
    height, width = flow.shape[:2]
    grid = np.dstack(
        np.meshgrid(*(np.arange(-1, n + 1, dtype=np.float32) for n in (width, height)))
    )
    moved = grid + cv2.copyMakeBorder(flow, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    return cv2.perspectiveTransform(moved, homography)


def warp(reference: np.ndarray, places: np.ndarray, method: int = cv2.INTER_LINEAR) -> np.ndarray:
    """The reference at the large size, read at `positions`."""
    dense = cv2.resize(places, None, fx=SCALE, fy=SCALE)
    warped = cv2.remap(reference, dense, None, method, borderMode=cv2.BORDER_REPLICATE)
    return warped[SCALE:-SCALE, SCALE:-SCALE]


def coverage(reference: np.ndarray, places: np.ndarray) -> np.ndarray:
    """1 at the small pixels that fall inside the reference, else 0."""
    height, width = reference.shape[:2]
    return cv2.inRange(places[1:-1, 1:-1], (0, 0), (width - 1, height - 1)) / np.float32(255)


def _gain(ours: np.ndarray, theirs: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Returns the factor that brings the reference's local contrast to the small image's."""
    energies = (cv2.blur(x * x * covered, (19, 19)) + _FLAT for x in (ours, theirs))
    return np.sqrt(np.divide(*energies))


def mismatch(small: np.ndarray, downscaled: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """The local mean square of the difference in fine detail, whatever the exposures."""
    ours, theirs = fine(small), fine(downscaled)
    return blur((ours - _gain(ours, theirs, covered) * theirs) ** 2, 1.2) + _NOISE


def likeness(small: np.ndarray, downscaled: np.ndarray, covered: np.ndarray) -> float:
    """The correlation of fine detail over all that is covered."""
    ours, theirs = fine(small) * covered, fine(downscaled) * covered
    return float((ours * theirs).sum() / np.sqrt((ours**2).sum() * (theirs**2).sum() + 1e-12))


def _search(small: np.ndarray, downscaled: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Dense inverse search (Kroeger et al. 2016), which follows parallax and motion."""
    ours, theirs = (x - cv2.blur(x, (25, 25)) for x in (small, downscaled))
    relit = small + covered * (_gain(ours, theirs, covered) * theirs - ours)
    search = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    search.setFinestScale(0)
    search.setPatchStride(4)
    search.setVariationalRefinementAlpha(40)
    search.setVariationalRefinementIterations(2)
    search.setGradientDescentIterations(12)
    doubled = (
        cv2.resize(x, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC) for x in (small, relit)
    )
    flow = search.calc(*(np.clip(255 * x + 0.5, 0, 255).astype(np.uint8) for x in doubled), None)
    return cv2.resize(flow, small.shape[::-1], interpolation=cv2.INTER_AREA) / 2


def _correction(small: np.ndarray, warped: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """One Lucas-Kanade step on small = downscale(warped), with the slopes of the sharp image."""
    rows, columns = map(downscale_matrix, warped.shape)
    row_slopes, column_slopes = (downscale_matrix(size, slope=True) for size in warped.shape)
    squat = rows @ warped
    theirs, dx, dy = (
        fine(np.ascontiguousarray(x))
        for x in (squat @ columns.T, squat @ column_slopes.T, row_slopes @ warped @ columns.T)
    )
    ours = fine(small)
    gain = _gain(ours, theirs, covered)
    error, dx, dy = ours - gain * theirs, gain * dx, gain * dy
    weight = covered / (blur(error**2, 1) + 3 * _NOISE)
    xx, xy, yy, xe, ye = (
        blur(weight * product, 2) for product in (dx * dx, dx * dy, dy * dy, dx * error, dy * error)
    )
    xx, yy = xx + 0.1, yy + 0.1  # This ridge keeps the flow as it is along an edge.
    step = np.dstack([yy * xe - xy * ye, xx * ye - xy * xe]) / (xx * yy - xy * xy)[..., None]
    return 1.4 * step.clip(-0.7, 0.7)  # The window and the ridge make each step fall short.


def follow(small: np.ndarray, reference: np.ndarray, homography: np.ndarray) -> np.ndarray:
    """Returns the `positions` that match best."""
    places = positions(homography, np.zeros((*small.shape, 2), np.float32))
    flow = _search(small, downscale_plane(warp(reference, places)), coverage(reference, places))
    for _ in range(_REFINEMENTS):
        places = positions(homography, flow)
        flow += _correction(small, warp(reference, places), coverage(reference, places))
    return positions(homography, flow)
