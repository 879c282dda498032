"""Draws random documents, backdrops, captions and skies as RGBA images of a given size.

Where an image is transparent, a photo will show through.
"""

import string
from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont

_Box = tuple[float, float, float, float]
_CLEAR = (255, 255, 255, 0)
# The lightest and the darkest colour of each, and how much its shading varies.
_SURFACES = {
    "skin": ((235, 190, 176), (125, 80, 58), 0.17),
    "hair": ((35, 25, 20), (190, 150, 100), 0.35),
    "cloth": ((238, 238, 238), (205, 205, 208), 0.07),
}
_LETTERS = list("eeeettaaooiinnsshhrdlucm" + string.ascii_lowercase + "TAIW1,." + " " * 12)
# These come with Matplotlib. DejaVu Sans is left out, so that tests have a font that no model saw.
_FONTS = ("cmss10", "cmb10", "STIXGeneral", "STIXGeneralBolIta", "DejaVuSansMono-Bold")


def _font(rng: np.random.Generator, size: float) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    if rng.random() < 0.4:
        return ImageFont.load_default(size)
    file = Path(matplotlib.get_data_path(), "fonts/ttf", f"{rng.choice(_FONTS)}.ttf")
    return ImageFont.truetype(file, size)


def _words(rng: np.random.Generator, width: float, size: float) -> str:
    """About `width` pixels of text."""
    text = "".join(rng.choice(_LETTERS, max(int(width / size * 2), 2)))
    return text.upper()[: len(text) * 3 // 4] if rng.random() < 0.15 else text


def _colour(rng: np.random.Generator, low: int = 0, high: int = 256) -> tuple[int, ...]:
    channels = rng.integers(low, high, 3 if rng.random() < 0.5 else 1)
    return (*np.broadcast_to(channels, 3).tolist(), 255)


def _paper(rng: np.random.Generator) -> tuple[int, ...]:
    return _colour(rng, 255 if rng.random() < 0.7 else 236)


def _box(rng: np.random.Generator, size: tuple[int, int], least: float, most: float) -> _Box:
    extent = rng.uniform(least, most, 2) * size
    corner = rng.random(2) * (size - extent)
    (left, top), (right, bottom) = corner, corner + extent
    return left, top, right, bottom


def _write(rng: np.random.Generator, draw: ImageDraw.ImageDraw, box: _Box, ink: tuple) -> None:
    size = np.exp(rng.uniform(2.1, 3.6))
    lines = np.arange(box[1], box[3] - size, size * rng.uniform(1.2, 2.2))
    font = _font(rng, size)
    # Rendering text is slow, so every line is a part of the same one.
    line = Image.new("L", (int(box[2] - box[0]) + 1, int(1.4 * size)))
    ImageDraw.Draw(line).text((0, 0), _words(rng, line.width, size), 255, font)
    for top in lines[rng.random(len(lines)) < 0.9]:
        shifted = ImageChops.offset(line, int(rng.integers(line.width)), 0)
        length = line.width * min(rng.uniform(0.2, 2), 1)
        draw.bitmap((int(box[0]), int(top)), shifted.crop((0, 0, length, line.height)), ink)


def document(rng: np.random.Generator, size: tuple[int, int]) -> Image.Image:
    """Text, panels, charts and holes for a photo, on white paper or in a dark theme."""
    dark = rng.random() < 0.12
    page = Image.new("RGBA", size, _colour(rng, 0, 50) if dark else _paper(rng))
    draw, ink = ImageDraw.Draw(page), _colour(rng, 225) if dark else _colour(rng, 0, 70)
    if rng.random() < 0.7:
        _write(rng, draw, _box(rng, size, 0.4, 0.95), ink)
    for kind in rng.integers(7, size=rng.integers(1, 6)):
        box = _box(rng, size, 0.08, 0.65)
        if kind == 0:
            draw.rectangle((0, 0, size[0], box[3] / 7), _colour(rng))
        elif kind == 1:
            draw.rectangle((0, 0, box[2] / 4, size[1]), _colour(rng, int(rng.choice([0, 215]))))
        elif kind == 2:
            draw.rectangle(box, _CLEAR)
        elif kind == 3:
            draw.ellipse(box, _colour(rng), ink, int(rng.integers(4)))
        elif kind == 4:
            heights = rng.uniform(box[1], box[3], 12)
            draw.line(
                [*zip(np.linspace(box[0], box[2], 12), heights, strict=True)], _colour(rng), 3
            )
        else:
            fill = _colour(rng, int(rng.choice([0, 225])))
            draw.rectangle(box, fill, ink, int(rng.integers(3)))
            _write(rng, draw, box, (0, 0, 0, 255) if sum(fill) > 650 else (255,) * 4)
    return page


def _blob(rng: np.random.Generator, size: tuple[int, int], *place: float) -> Image.Image:
    """The mask of an uneven oval or polygon, whose centre and half-sides are `place`, in [0, 1]."""
    x, y, wide, tall = place
    angles = np.linspace(0, 2 * np.pi, rng.choice([5, 7, 60, 60, 60]))[:-1] + rng.uniform(0, 6)
    waves = [rng.normal(0, 0.2 / k) * np.sin(k * angles + rng.uniform(0, 6)) for k in range(2, 12)]
    radius = 1 + rng.random() * sum(waves)
    outline = np.stack([x + wide * radius * np.cos(angles), y + tall * radius * np.sin(angles)], 1)
    mask = Image.new("L", size)
    ImageDraw.Draw(mask).polygon((outline * size).ravel().tolist(), 255)
    return mask


def _surface(rng: np.random.Generator, size: tuple[int, int], kind: str) -> Image.Image:
    """Shaded skin, hair or white cloth, or a hole through which the photo shows."""
    if kind == "photo":
        return Image.new("RGBA", size, _CLEAR)
    lightest, darkest, contrast = _SURFACES[kind]
    colour = np.add(lightest, rng.random() ** 2 * np.subtract(darkest, lightest)) + rng.normal(
        0, 4, 3
    )
    scales = [Image.fromarray(rng.normal(size=(n, n)).astype(np.float32)) for n in (4, 12, 32, 96)]
    octaves = [np.asarray(noise.resize((96, 96))) * rng.random() for noise in scales]
    folds = contrast * 0.7 * np.sum(octaves, axis=0)[..., None]
    # Shadows reach further than highlights do, and are warmer.
    shade = folds - 4 * np.minimum(folds, 0) ** 2
    shaded = colour * np.exp(shade * np.array([0.8, 1, 1.05]))
    return Image.fromarray(shaded.clip(0, 255).astype(np.uint8)).resize(size).convert("RGBA")


def backdrop(rng: np.random.Generator, size: tuple[int, int]) -> Image.Image:
    """White behind a sitter or a few things, which may cast a shadow."""
    parts: list[tuple[tuple, Sequence[str]]] = []
    if rng.random() < 0.65:
        head, top = rng.uniform(0.08, 0.34), rng.uniform(-0.3, 0.25)
        for x in rng.uniform(0.25, 0.75, rng.choice([1, 1, 2])):
            body = rng.uniform(1.3, 3.2) * head, max(1 - top - rng.uniform(1.4, 2.4) * head, 0.2)
            arm = x + rng.normal(0, 0.3), rng.uniform(0.5, 0.9), 0.07, rng.uniform(0.1, 0.4)
            face = x, top + 1.3 * head, head, 1.3 * head
            parts += [((x + rng.normal(0, 0.1), 1, *body), ["photo", "cloth"])]
            parts += [((*face[:2], 1.2 * head, 1.6 * head), ["hair"])] * (rng.random() < 0.5)
            parts += [(face, ["skin", "skin", "skin", "photo"])]
            parts += [(arm, ["skin", "photo"])] * (rng.random() < 0.5)
            top += rng.uniform(0, 0.6)
    else:
        count = int(rng.choice([1, 1, 2, 3, 8]))
        for centre in rng.normal(0.52, 0.07 * count**0.6, (count, 2)):
            sides = rng.uniform(0.12, 0.45, 2) / count**0.5
            parts += [((*centre, *sides), ["photo", "photo", "photo", "cloth"])]
    page, masks = Image.new("RGBA", size, _paper(rng)), [_blob(rng, size, *x) for x, _ in parts]
    subject = reduce(ImageChops.lighter, masks)
    if (
        np.asarray(subject).mean() > 0.85 * 255
    ):  # With so little white left, it would be any portrait.
        return backdrop(rng, size)
    if rng.random() < 0.3:
        shadow = subject.filter(ImageFilter.BoxBlur(size[1] // 25))
        page.paste(_colour(rng, 150, 230)[:1] * 3 + (255,), (0, size[1] // 30), shadow)
    for mask, (_, kinds) in zip(masks, parts, strict=True):
        soft = mask.filter(ImageFilter.BoxBlur(rng.uniform(0, 3)))
        page.paste(_surface(rng, size, str(rng.choice(kinds))), mask=soft)
    return page


def caption(rng: np.random.Generator, size: tuple[int, int]) -> Image.Image:
    layer = Image.new("RGBA", size)
    draw, (width, height) = ImageDraw.Draw(layer), size
    subtitle = rng.random() < 0.75
    tall = height * np.exp(rng.uniform(-3.5, -2.4 if subtitle else -1.9))
    lines = [_words(rng, rng.uniform(0.05, 0.85) * width, tall) for _ in range(rng.integers(1, 3))]
    x, y = (
        (rng.normal(0.5, 0.05), rng.uniform(0.76, 0.95)) if subtitle else rng.uniform(0.1, 0.9, 2)
    )
    layout: dict = {
        "xy": (x * width, y * height),
        "text": "\n".join(lines),
        "font": _font(rng, tall),
        "anchor": "mm",
        "align": "center",
    }
    bold, style = max(rng.uniform(-0.02, 0.05), 0) * tall, rng.random()
    if style < 0.1:
        draw.rectangle(
            draw.textbbox(**layout, stroke_width=tall / 4), (0, 0, 0, int(rng.integers(130, 256)))
        )
    elif style < 0.6:
        draw.text(**layout, fill="black", stroke_width=bold + rng.uniform(0.03, 0.09) * tall)
    ink = (255, 255, int(rng.integers(100)), 255) if rng.random() < 0.1 else _paper(rng)
    draw.text(**layout, fill=ink, stroke_width=bold)
    return layer


def sky(rng: np.random.Generator, size: tuple[int, int]) -> Image.Image:
    """White above a horizon, with hills, houses and trees before it."""
    width, height = size
    sky = Image.new("L", size, 255)
    draw, horizon = ImageDraw.Draw(sky), rng.uniform(0.15, 0.72) * height
    points = int(rng.choice([2, 5, 20, 100]))
    ridge = horizon + rng.uniform(0, 0.15) * height * rng.normal(size=points).cumsum() / points**0.5
    outline = zip(np.linspace(0, width, points), ridge.clip(0, 0.8 * height), strict=True)
    draw.polygon([*outline, (width, height), (0, height)], 0)
    houses = rng.random()
    for x in rng.uniform(0, width, rng.choice([0, 1, 2, 4, 9])):
        top, half = rng.uniform(-0.1, 0.8) * horizon, rng.uniform(0.03, 0.2) * width
        if rng.random() < houses**2:
            draw.rectangle((x - half / 2, top, x + half / 2, height), 0)
            continue
        draw.rectangle((x - half / 10, top + half, x + half / 10, height), 0)
        leaf = half * np.exp(rng.uniform(-3, -0.3))
        for y, x_leaf in rng.normal(
            (top + half, x), (half - leaf) / 2, (int(2 * (half / leaf) ** 2), 2)
        ):
            draw.circle((x_leaf, y), leaf, 0)
    layer = Image.new("RGBA", size, _paper(rng))
    layer.putalpha(sky.filter(ImageFilter.BoxBlur(rng.uniform(0, 1.5))))
    return layer


def part_of(
    pages: Sequence[np.ndarray], rng: np.random.Generator, _: tuple[int, int]
) -> Image.Image:
    """Most of one of some real pages."""
    page = Image.fromarray(pages[int(rng.integers(len(pages)))]).convert("RGBA")
    return page.crop(_box(rng, page.size, 0.8, 1))
