"""Random screenshots, in which white is paper and not a light."""

import jax
import jax.numpy as jnp

from gunet_jax.itmo.data.cameras import round_to_8_bits
from gunet_jax.ops.color import power

_PANELS = 6


def random_screenshot(key: jax.Array, photo: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Flat panels with lines of text, sometimes with part of `photo`; returns it and its light."""
    layout, glyphs = jax.random.split(key)
    rows, columns = jnp.indices(photo.shape[:2])[..., None] / len(photo)
    strokes = jnp.clip(3 * jax.random.uniform(glyphs, rows.shape) - 1.3, 0, 1)

    def add_panel(page: jax.Array, panel: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        index, (top, left, tall, wide, kind, lines, ink, *tint) = panel
        inside = (abs(rows - top) < 0.4 * tall + 0.02) & (abs(columns - left) < 0.6 * wide + 0.02)
        colour = jnp.stack(tint)[None, None]
        paper = jnp.select(
            [kind < 0.5, kind < 0.65, kind < 0.75], [1.0, 1 - 0.15 * ink, 0.2 * ink], colour
        )
        written = (
            (rows * (6 + 30 * lines) % 1 < 0.5) & (lines > 0.3) & (abs(columns - left) < 0.5 * wide)
        )
        pen = jnp.where(paper.mean() > 0.45, 0.3 * ink, 1.0)
        fill = jnp.where(
            (index == 1) & (kind > 0.5), photo, paper + (pen - paper) * strokes * written
        )
        return jnp.where(inside | (index == 0), fill, page), None

    panels = (jnp.arange(_PANELS), jax.random.uniform(layout, (_PANELS, 10)))
    page = round_to_8_bits(jax.lax.scan(add_panel, photo, panels)[0])
    # A screen's black is about a thousandth of its white.
    return page, power(page, 2.2) + 1e-3
