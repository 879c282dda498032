"""Figures as PNG bytes. They avoid pyplot, so that nothing opens a window or changes a notebook."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure


def _text(label: str) -> str:
    """Escapes dollar signs, between which Matplotlib would typeset a formula."""
    return label.encode(errors="replace").decode().replace("$", r"\$")


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()


def picture_grid(columns: Mapping[str, Sequence[np.ndarray]], rows: Sequence[str]) -> bytes:
    """Titled columns of pictures, with a label on each row."""
    figure = Figure((3.4 * len(columns), 3.3 * len(rows) + 0.3), layout="constrained")
    grid = figure.subplots(len(rows), len(columns), squeeze=False)
    for axes, (title, pictures) in zip(grid.T, columns.items(), strict=True):
        axes[0].set_title(_text(title))
        for axis, picture in zip(axes, pictures, strict=True):
            axis.imshow(picture)
            axis.set(xticks=[], yticks=[])
    for axis, label in zip(grid[:, 0], rows, strict=True):
        axis.set_ylabel(label)
    return _png(figure)


def violins(panels: Mapping[str, Mapping[str, Sequence[float]]], title: str) -> bytes:
    """One panel for each score, with each method's distribution and mean."""
    figure = Figure((11, 2.6 * len(panels)), layout="constrained")
    figure.suptitle(title)
    axes = figure.subplots(len(panels), squeeze=False, sharex=True)[:, 0]
    for axis, (score, methods) in zip(axes, panels.items(), strict=True):
        for position, values in enumerate(methods.values()):
            if finite := [value for value in values if np.isfinite(value)]:
                axis.violinplot([finite], [position], showmeans=True)
        axis.set_xticks(range(len(methods)), list(map(_text, methods)), rotation=30, ha="right")
        axis.set_ylabel(score)
    return _png(figure)


def curves(
    panels: Mapping[str, Mapping[str, Sequence[tuple[float, float]]]], x_label: str
) -> bytes:
    """One panel for each quantity, with each method's (x, y) points."""
    figure = Figure((5.5 * len(panels), 4), layout="constrained")
    axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for axis, (quantity, methods) in zip(axes, panels.items(), strict=True):
        for name, points in methods.items():
            axis.plot(*zip(*points, strict=True), marker=".", label=_text(name))
        axis.set(xlabel=x_label, ylabel=quantity, xscale="log", yscale="log")
        axis.grid(alpha=0.3)
        axis.legend()
    return _png(figure)
