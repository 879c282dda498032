"""Flowers drawn from random numbers, so that a config runs with no data at hand."""

import numpy as np
from PIL import Image, ImageDraw

_SIDE, _OVERSAMPLING = 256, 3


def draw_flower(kind: int, specimen: int) -> np.ndarray:
    """Draws a (256, 256, 3) uint8 photo. Flowers of a kind share their colours and shape."""
    shared, own = np.random.default_rng(kind), np.random.default_rng([kind, specimen, 1])
    side = _SIDE * _OVERSAMPLING
    canvas = Image.new("RGB", (side, side), (20, 35, 15))
    pen = ImageDraw.Draw(canvas)

    def leaf(root: complex, length: complex, width: float, colour: np.ndarray) -> None:
        t = np.linspace(0, 2 * np.pi, 40)
        edge = root + length * ((1 - np.cos(t)) / 2 + 0.5j * width * np.sin(t))
        for points, shade in ((edge, 1), (root + 0.15 * length + 0.6 * (edge - root), 0.85)):
            fill = tuple(np.clip(shade * colour, 0, 255).astype(int))
            pen.polygon([(p.real, p.imag) for p in points], fill)

    def towards(angle: float, length: float) -> complex:
        return complex(length * side * np.exp(1j * angle))

    for _ in range(120):
        length = towards(own.uniform(0, 7), own.uniform(0.05, 0.3))
        green = own.uniform(0.3, 1.3) * own.uniform((30, 90, 20), (80, 140, 60))
        leaf(complex(*own.uniform(0, side, 2)), length, own.uniform(0.05, 0.5), green)
    petals, width = shared.integers(5, 20), shared.uniform(0.15, 0.5)
    centre, size = complex(*own.uniform(0.4, 0.6, 2) * side), own.uniform(0.35, 0.45)
    for ring, colour in zip((1, 0.6, 0.25), shared.uniform(60, 255, (3, 3)), strict=True):
        for angle in np.linspace(0, 2 * np.pi, petals, endpoint=False) + own.uniform(0, 7):
            leaf(centre, towards(angle, ring * size), width, colour * own.uniform(0.8, 1.1))
    return np.asarray(canvas.reduce(_OVERSAMPLING))
