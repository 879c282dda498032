"""Finds the picture inside letterbox bars, a white border or any other frame of one colour.

These functions take NumPy arrays, which compile nothing, or traced ones for export.
"""

from typing import Any

import numpy as np

_LINES_READ = 48
# JPEG disturbs a flat colour by a few codes, up to one block away from an edge.
_TOLERANCE, _BLOCK = 6 / 255, 8


def _differing(pixels: Any, colour: Any) -> Any:
    white = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1
    off = abs(pixels.astype(np.float32) - colour.astype(np.float32)) > _TOLERANCE * white
    return off[..., 0] | off[..., 1] | off[..., 2]


def _bar(filled: Any, index: Any) -> Any:
    """The thickness of the bar at index 0, or 0 if no straight edge ends it.

    `filled` is the share of each line that is not of the frame's colour. Text may stand in a bar.
    """
    xp = filled.__array_namespace__()
    start = xp.min(xp.where(filled > 0.6, index, xp.max(index)))
    before = xp.sum(xp.where(index == xp.maximum(start - _BLOCK - 1, 0), filled, 0))
    return xp.where((before < 0.08) & _is_clear(filled, index, start), start, 0)


def _is_clear(filled: Any, index: Any, thickness: Any) -> Any:
    xp = filled.__array_namespace__()
    inside = xp.sum(xp.where(index < thickness - _BLOCK, filled, 0))
    return (inside <= 0.15 * thickness) & (thickness < 0.45 * xp.max(index))


def _extent(lines: Any, colour: Any) -> Any:
    """Where the picture starts and stops along the first axis of (N, few, 3) pixels."""
    xp = lines.__array_namespace__()
    filled = _differing(lines, colour).astype(np.float32).mean(axis=1)
    forwards = xp.arange(filled.shape[0])
    size = xp.max(forwards) + 1
    ends = (forwards, size - 1 - forwards)
    bars = [_bar(filled, index) for index in ends]
    # A night sky merges with a black bar, and a clipped one with a white border. The opposite
    # bar then tells where the edge is. A bar on one side alone is part of the picture.
    first, last = (xp.where(own > 0, own, other) for own, other in (bars, bars[::-1]))
    framed = _is_clear(filled, ends[0], first) & _is_clear(filled, ends[1], last)
    return xp.stack([framed * first, size - framed * last])


def find_picture(photo: Any) -> Any:
    """The integers [[top, bottom], [left, right]] that slice the picture out of (H, W, 3)."""
    xp = photo.__array_namespace__()
    height, width = photo.shape[:2]
    whole = xp.stack([xp.stack([xp.asarray(0), xp.asarray(size)]) for size in (height, width)])
    corners = xp.stack([photo[row, column] for row in (0, -1) for column in (0, -1)])
    has_frame = ~_differing(corners, corners[:1]).any()
    if xp is np and not has_frame:
        return whole
    # The lines keep away from the sides, where the other axis has its bars.
    share = np.linspace(0.12, 0.88, _LINES_READ, dtype=np.float32)
    rows, columns = ((share * size).astype(np.int32) for size in whole[:, 1].astype(np.float32))
    colour = corners[:1, None]
    extents = [
        _extent(photo.take(columns, axis=1, mode="clip"), colour),
        _extent(photo.take(rows, axis=0, mode="clip").swapaxes(0, 1), colour),
    ]
    return xp.where(has_frame, xp.stack(extents), whole)
