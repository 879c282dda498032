"""Perceptually uniform encodings of luminance: PU08 (Aydin et al.) and PU21 (Mantiuk and Azimi)."""

from collections.abc import Callable
from typing import Any

import numpy as np

PU08_PEAK = 569.6437
PU21_PEAK = 256.0
PU21_DARKEST, PU21_BRIGHTEST = 0.005, 10000.0


def joint_sensitivity(luminance: np.ndarray) -> np.ndarray:
    """The peak contrast sensitivity of rods and cones together."""
    return 30.162 * ((4.0627 / luminance) ** 1.6596 + 1) ** -0.2712


def integrate_sensitivity(log_luminance: np.ndarray, sensitivity: np.ndarray) -> np.ndarray:
    """Counts just-noticeable differences from the first log10 luminance up, by trapezoids."""
    areas = np.diff(log_luminance) * (sensitivity[1:] + sensitivity[:-1]) / 2
    return np.log(10) * np.concatenate([[0], np.cumsum(areas)])


def look_up(x: np.ndarray, grid: np.ndarray, table: np.ndarray) -> np.ndarray:
    """`np.interp` for an evenly spaced grid, which needs no search; keeps the type of `x`."""
    position = np.clip((x - float(grid[0])) / float(grid[1] - grid[0]), 0, len(grid) - 1)
    below = position.astype(np.intp)
    values, slopes = table.astype(x.dtype), np.diff(table, append=table[-1]).astype(x.dtype)
    return values[below] + (position - np.floor(position)) * slopes[below]


def pu08(light: np.ndarray) -> np.ndarray:
    grid = np.linspace(-5, 10, 4096)
    steps = integrate_sensitivity(grid, joint_sensitivity(10**grid))
    return look_up(
        np.log10(np.maximum(light, 1e-5)), grid, 255 * (steps - 31.9270) / (149.9244 - 31.9270)
    )


def pu21_unclipped(light: Any, power: Callable = np.power) -> Any:
    """The "banding with glare" curve without its limits. A loss passes JAX's `power`."""
    raised = power(light, 0.9062562627)
    ratio = (0.353487901 + 0.3734658629 * raised) / (1 + 8.277049286e-05 * raised)
    return 596.3148142 * (power(ratio, 0.09150303166) - 0.9099517204)


def pu21(light: np.ndarray) -> np.ndarray:
    return np.maximum(pu21_unclipped(np.clip(light, PU21_DARKEST, PU21_BRIGHTEST)), 0)
