"""PSNR, SSIM and MS-SSIM of (H, W, C) images whose values span `peak`."""

import math

import numpy as np
from scipy import ndimage

_WINDOW = 11
_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)


def psnr(test: np.ndarray, truth: np.ndarray, *, peak: float) -> float:
    """Returns the score in dB, which is infinite for equal images."""
    error = np.mean(np.square(test - truth), dtype=np.float64)
    return 10 * math.log10(peak**2 / error) if error else math.inf


def _local_mean(x: np.ndarray) -> np.ndarray:
    """Takes a Gaussian mean in every window that fits inside the image."""
    margin = _WINDOW // 2
    blurred = ndimage.gaussian_filter(x, 1.5, radius=margin, axes=(0, 1))
    return blurred[margin:-margin, margin:-margin]


def _ssim_and_structure(a: np.ndarray, b: np.ndarray, peak: float) -> tuple[float, float]:
    a, b = a.astype(np.float64), b.astype(np.float64)
    mean_a, mean_b = _local_mean(a), _local_mean(b)
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    c1, c2 = (0.01 * peak) ** 2, (0.03 * peak) ** 2
    brightness = (2 * product + c1) / (squares + c1)
    structure = (2 * (_local_mean(a * b) - product) + c2) / (
        _local_mean(a * a + b * b) - squares + c2
    )
    return float((brightness * structure).mean()), float(structure.mean())


def ssim(test: np.ndarray, truth: np.ndarray, *, peak: float) -> float:
    """Wang et al. 2004. NaN if a side is shorter than the window's 11 pixels."""
    return (
        _ssim_and_structure(test, truth, peak)[0] if min(truth.shape[:2]) >= _WINDOW else math.nan
    )


def _halve(x: np.ndarray) -> np.ndarray:
    height, width = x.shape[0] // 2, x.shape[1] // 2
    return x[: 2 * height, : 2 * width].reshape(height, 2, width, 2, -1).mean(axis=(1, 3))


def ms_ssim(test: np.ndarray, truth: np.ndarray, *, peak: float) -> float:
    """Wang et al. 2003. NaN if a side is shorter than 176 pixels."""
    if min(truth.shape[:2]) < _WINDOW << (len(_SCALE_WEIGHTS) - 1):
        return math.nan
    factors = []
    for _ in _SCALE_WEIGHTS[:-1]:
        factors.append(_ssim_and_structure(test, truth, peak)[1])
        test, truth = _halve(test), _halve(truth)
    factors.append(ssim(test, truth, peak=peak))
    return float(np.prod(np.maximum(factors, 0) ** np.array(_SCALE_WEIGHTS)))
