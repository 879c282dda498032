"""Matrices between sets of RGB primaries, given as (rx, ry, gx, gy, bx, by, wx, wy)."""

from collections.abc import Sequence

import numpy as np

Primaries = tuple[float, ...]

BT709 = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06, 0.3127, 0.3290)
BT2020 = (0.708, 0.292, 0.170, 0.797, 0.131, 0.046, 0.3127, 0.3290)
DISPLAY_P3 = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06, 0.3127, 0.3290)
ADOBE_RGB = (0.64, 0.33, 0.21, 0.71, 0.15, 0.06, 0.3127, 0.3290)
_XYZ = (1, 0, 0, 1, 0, 0, 1 / 3, 1 / 3)
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)


def to_xyz(primaries: Sequence[float]) -> np.ndarray:
    x, y = np.reshape(primaries, (4, 2)).T
    xyz = np.stack([x, y, 1 - x - y])
    return xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3] / y[3])


def conversion(source: Sequence[float], target: Sequence[float] = BT709) -> np.ndarray:
    """The matrix M with target = source @ M, which keeps white white."""
    forward, back = to_xyz(source), to_xyz(target)
    # XYZ values are absolute: their equal-energy "white" is not the scene's.
    if not np.allclose(source, _XYZ, atol=1e-3):
        scale = (_BRADFORD @ back.sum(axis=1)) / (_BRADFORD @ forward.sum(axis=1))
        forward = np.linalg.solve(_BRADFORD, scale[:, None] * _BRADFORD @ forward)
    return np.linalg.solve(back, forward).T.astype(np.float32)


def converted(light: np.ndarray, source: Primaries, target: Primaries = BT709) -> np.ndarray:
    """(..., 3) linear light in other primaries. Colours outside them get negative values."""
    return light if source == target else light @ conversion(source, target)


def as_declared(values: Sequence[float]) -> Primaries:
    """The primaries that a file states, less its rounding. Nonsense, such as zeros, is BT.709."""
    if len(values) != 8 or not all(abs(value) < 10 for value in values):
        return BT709
    for known in (BT709, DISPLAY_P3, ADOBE_RGB, BT2020):
        if np.allclose(values, known, atol=1e-3):
            return known
    red, green, blue, white = ((x, y, 1) for x, y in np.reshape(values, (4, 2)))
    if white[1] < 0.01 or abs(np.linalg.det([red, green, blue])) < 1e-3:
        return BT709
    return tuple(map(float, values)) if abs(np.linalg.det(to_xyz(values))) > 1e-4 else BT709


def narrowest(light: np.ndarray, source: Primaries, choices: Sequence[Primaries]) -> Primaries:
    """The first choice that holds the colours of (..., 3) light, or else the last."""
    for choice in choices[:-1]:
        colors = converted(light, source, choice)
        # The margins allow for rounding, and for the noise that compression leaves.
        outside = colors.min(axis=-1) < -0.004 * np.maximum(colors.max(axis=-1), 1)
        if outside.mean() < 1e-4:
            return choice
    return choices[-1]
