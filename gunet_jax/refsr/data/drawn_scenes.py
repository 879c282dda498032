"""Generated pictures, which have the sharp edges, print and grids that few photos show."""

import string
from collections.abc import Callable

import cv2
import numpy as np

_SIDE, _OVERSAMPLING = 384, 2
_LETTERS = list(3 * string.ascii_lowercase + string.ascii_uppercase + string.digits + " " * 14)
_Colour = Callable[[], list[int]]


def _grid(rng: np.random.Generator, patch: np.ndarray, colour: _Colour) -> None:
    """Stripes, bricks or windows."""
    rows, columns = np.ogrid[: len(patch), : patch.shape[1]]
    tall, wide = np.exp(rng.uniform(2.2, 4.2, 2))
    across = columns / wide + rng.choice([0, 0.5]) * (rows // tall)
    patch[(rows / tall % 1 < rng.uniform(0.1, 0.6)) | (across % 1 < rng.uniform(-0.2, 0.5))] = (
        colour()
    )


def _print(rng: np.random.Generator, patch: np.ndarray, colour: _Colour) -> None:
    size, font = np.exp(rng.uniform(-0.4, 1)), int(rng.choice([0, 2, 3, 4]))
    ink = rng.integers(256, size=1).tolist() * 3 if rng.random() < 0.6 else colour()
    weight = max(round(size * rng.uniform(1, 3)), 1)
    for baseline in range(0, len(patch), int(size * rng.uniform(30, 50))):
        line = "".join(rng.choice(_LETTERS, 40))
        cv2.putText(patch, line, (0, baseline), font, size, ink, weight, cv2.LINE_AA)


def _shapes(rng: np.random.Generator, patch: np.ndarray, colour: _Colour) -> None:
    """Discs, polygons and lines of every size, which hide each other like fallen leaves."""
    for size in np.sort(4 / rng.uniform(0.002, 1, rng.integers(10, 150)) ** 0.6)[::-1]:
        centre, kind = rng.integers(len(patch), size=2), rng.random()
        corners = (centre + rng.normal(0, size, (rng.integers(3, 6), 2))).astype(np.int32)
        if kind < 0.35:
            axes = (size * rng.uniform(0.3, 1, 2)).astype(int).tolist()
            cv2.ellipse(patch, centre.tolist(), axes, rng.uniform(0, 180), 0, 360, colour(), -1)
        elif kind < 0.7:
            cv2.fillPoly(patch, [corners], colour())
        else:
            line = (centre + 4 * (corners - centre)).astype(np.int32)
            cv2.polylines(patch, [line], False, colour(), int(rng.integers(1, 6)))


def draw_scene(rng: np.random.Generator, photo: np.ndarray) -> np.ndarray:
    """Lays tilted panels over each other. `photo` lends them its colours and a faint texture."""
    side, panel = _SIDE * _OVERSAMPLING, _SIDE
    palette = photo[::7, ::7].reshape(-1, 3)

    def colour() -> list[int]:
        return palette[rng.integers(len(palette))].tolist()

    canvas = cv2.resize(photo, (side, side), interpolation=cv2.INTER_CUBIC)
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.float32) * panel / 2
    for _ in range(7):
        patch = np.full((panel, panel, 3), colour(), np.uint8)
        (_grid, _print, _shapes)[rng.integers(3)](rng, patch, colour)
        angle = rng.normal(0, rng.choice([0.05, 0.8]))
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        seen = (square + rng.normal(0, 25, (4, 2))) @ turn + rng.uniform(0.1, 0.9, 2) * side
        view = cv2.getPerspectiveTransform(square + panel / 2, seen.astype(np.float32))
        cv2.warpPerspective(patch, view, (side, side), canvas, borderMode=cv2.BORDER_TRANSPARENT)
    size = _SIDE, _SIDE
    focused = cv2.GaussianBlur(canvas, (0, 0), np.exp(rng.uniform(-0.7, 0.7)))
    drawn, texture = (cv2.resize(x, size, interpolation=cv2.INTER_AREA) for x in (focused, photo))
    share = rng.uniform(0.05, 0.4)
    return cv2.addWeighted(drawn, 1 - share, texture, share, 0)
