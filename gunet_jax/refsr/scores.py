"""The two ways in which super-resolution is scored. Both take (H, W, 3) uint8."""

import numpy as np

from gunet_jax.metrics.similarity import psnr
from gunet_jax.ops.color import luma
from gunet_jax.refsr.data.bicubic import SCALE


def y_psnr(test: np.ndarray, truth: np.ndarray) -> float:
    """The customary score: BT.601 studio-range luma, without a border of 4 pixels."""
    test, truth = (luma(x[SCALE:-SCALE, SCALE:-SCALE] * (219 / 255)) for x in (test, truth))
    return psnr(test, truth, peak=255)


def rgb_psnr(test: np.ndarray, truth: np.ndarray) -> float:
    """The paper's score: every channel of every pixel."""
    return psnr(test.astype(np.float64), truth.astype(np.float64), peak=255)
