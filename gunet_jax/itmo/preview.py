"""An ordinary picture of what an HDR file holds: before, after, and how far each pixel rose."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gunet_jax.itmo.lighting.balls import picture_of_balls
from gunet_jax.itmo.lighting.sphere import cast_light
from gunet_jax.media.color.primaries import BT709
from gunet_jax.media.color.spaces import SDR_WHITE_NITS
from gunet_jax.media.light import convert
from gunet_jax.media.photo import Photo
from gunet_jax.ops.color import linear_to_srgb, luminance
from gunet_jax.ops.depth import with_depth

_SIDE, _LEAST_WIDTH, _MARGIN, _LINE = 640, 330, 16, 28
_HEADING, _TEXT = 20, 16
_BACKGROUND, _INK = (32, 32, 32), (235, 235, 235)
# The colours of a rise of 0, 1, 2, 3 and 4 stops. They grow lighter, so they read in grey too.
_SCALE = np.array([(0, 0, 0), (70, 20, 130), (205, 60, 80), (250, 165, 30), (255, 255, 215)])
_DARKNESS = 0.02  # Added to both luminances, so that noise in the shadows does not count as a rise.

_Panel = tuple[np.ndarray, str, str]
"""A picture, its title and its caption."""


def reduced_light(photo: Photo, shape: tuple[float, float]) -> np.ndarray:
    """The BT.709 light of a photo over black, in a panel of the proportions of (H, W) `shape`."""
    height, width, _ = photo.codes.shape
    scale = _SIDE / max(height, width)
    down, across = (max(round(side * (_SIDE / max(shape))), 1) for side in shape)
    size = (across, down)
    step = max(min(int(1 / scale / 3), height, width), 1)
    sampled = np.s_[step // 2 :: step, step // 2 :: step]
    light = convert(*photo._replace(codes=photo.codes[sampled]).light(), BT709)
    if photo.alpha is not None and photo.space.curve != "linear":
        light *= with_depth(photo.alpha[sampled], np.float32)
    planes = (Image.fromarray(plane) for plane in np.moveaxis(light, -1, 0))
    return np.dstack([np.asarray(plane.resize(size, Image.Resampling.BOX)) for plane in planes])


def _colored(stops: np.ndarray) -> np.ndarray:
    channels = [np.interp(stops, range(len(_SCALE)), values) for values in _SCALE.T]
    return np.dstack(channels).round().astype(np.uint8)


def _row_of(panels: list[_Panel]) -> tuple[Image.Image, int, int]:
    """Has room for three. Also returns where the last one's caption begins."""
    height, width = len(panels[0][0]), max(panels[0][0].shape[1], _LEAST_WIDTH)
    top, bottom = _MARGIN + _LINE, _MARGIN + _LINE + height + _MARGIN // 2
    page = Image.new("RGB", (3 * (width + _MARGIN) + _MARGIN, bottom + 2 * _LINE), _BACKGROUND)
    draw, heading, text = ImageDraw.Draw(page), *map(ImageFont.load_default, (_HEADING, _TEXT))
    for i, (picture, title, caption) in enumerate(panels):
        left = _MARGIN + i * (width + _MARGIN)
        page.paste(Image.fromarray(picture), (left, top))
        draw.text((left, _MARGIN), title, _INK, heading)
        draw.text((left, bottom), caption, _INK, text)
    return page, left, bottom


def _ball_panels(before: np.ndarray, after: np.ndarray) -> list[_Panel]:
    """Each has its own exposure, as in a renderer, so that shadows and colours can be compared."""
    ratio = cast_light(after) / cast_light(before)
    titles = "Lit by the photo", "Lit by the result"
    captions = "", f"It casts {ratio:.1f} times the light. Each is exposed to fit."
    shape = before.shape[1] // 2, before.shape[1]
    pictures = (picture_of_balls(light, shape, guide=after) for light in (before, after))
    return list(zip(pictures, titles, captions, strict=True))


def preview_picture(
    before: np.ndarray, after: np.ndarray, *, with_balls: bool = False
) -> np.ndarray:
    """From the `reduced_light` of the ordinary picture and of the HDR file; uint8 sRGB."""
    # An ordinary screen shows nothing above white, so both are dimmed alike to make room.
    stops = math.ceil(2 * math.log2(np.quantile(after, 0.995).clip(2, 8))) / 2
    dimmed = [with_depth(linear_to_srgb(x * 2**-stops), np.uint8) for x in (before, after)]
    rise = np.log2((luminance(after) + _DARKNESS) / (luminance(before) + _DARKNESS))
    peak = float(after.max())
    times = f"{peak:,.{int(peak < 100)}f}"
    panels = [
        (dimmed[0], "Before", f"Both are dimmed by {stops:g} stop{'s' * (stops > 1)}, to fit."),
        (dimmed[1], "After", f"Up to {times} times white, or {peak * SDR_WHITE_NITS:,.0f} nits."),
        (_colored(rise), "Rise, in stops", ""),
    ]
    page, left, bottom = _row_of(panels)
    most, length = len(_SCALE) - 1, _LEAST_WIDTH - _LINE
    page.paste(
        Image.fromarray(_colored(np.tile(np.linspace(0, most, length), (14, 1)))), (left, bottom)
    )
    for stop in range(most + 1):
        label = f"{stop}+" if stop == most else str(stop)
        place = left + stop * length / most - 4, bottom + 18
        ImageDraw.Draw(page).text(place, label, _INK, ImageFont.load_default(_TEXT))
    rows = [page, _row_of(_ball_panels(before, after))[0]] if with_balls else [page]
    return np.vstack([np.asarray(row) for row in rows])
