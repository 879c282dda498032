"""Generated HDR scenes that vary about as widely as real ones, in contrast, texture and colour.

A network tells one tone curve from another by a picture's statistics. If every scene had the same
texture or the same sky, it would learn cues that real photos lack. So each scene draws its own.
"""

import functools
from importlib.resources import files
from pathlib import Path

import numpy as np
from scipy import ndimage

from gunet_jax.itmo.data.scenes import clouds, scene_from_photo
from gunet_jax.media.folders import find_photos
from gunet_jax.ops.resize import limit_size

_SHAPE = (96, 128)
_ROWS, _COLUMNS = (np.indices(_SHAPE, np.float32) / _SHAPE[0])[..., None]
_WARM = np.array([1.0, 0.0, -1.3])


@functools.cache
def _samples() -> list[np.ndarray]:
    """The log light of the photos that ship with the package."""
    photos = find_photos(Path(str(files("gunet_jax") / "zoo/photos")))
    lights = (scene_from_photo(image.photo(), 0) for image in photos if image.photo)
    return [np.log(limit_size(light, 300) + 4e-3) for light in lights]


def _noise(rng: np.random.Generator, low: float, high: float) -> np.ndarray:
    """The higher the slope of its spectrum, which lies between these, the smoother it is."""
    return clouds(rng, _SHAPE, rng.uniform(low, high))


def _tint(rng: np.random.Generator, count: int = 1) -> np.ndarray:
    """(count, 3) log colours. Nature's vary mostly from warm to cool."""
    return rng.normal(0, 0.35, (count, 1)) * _WARM + rng.normal(0, 0.2, (count, 3))


def _place(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    return _ROWS - rng.random(), _COLUMNS - rng.random() * _COLUMNS.max()


def _part_of_a_photo(rng: np.random.Generator) -> np.ndarray:
    photo = np.rot90(_samples()[rng.integers(len(_samples()))], rng.choice([0, 0, 1, 2, 3]))
    step = rng.uniform(1, min(photo.shape[:2]) / max(_SHAPE))
    rows, columns = (
        (rng.uniform(0, size - step * count) + step * np.arange(count)).astype(int)
        for size, count in zip(photo.shape, _SHAPE, strict=False)
    )
    part = photo[rows][:, columns][..., rng.permutation(3) if rng.random() < 0.5 else slice(None)]
    grey = part.mean(axis=-1, keepdims=True)
    return rng.uniform(0.4, 1.1) * (grey - grey.mean()) + rng.uniform(0.2, 0.9) * (part - grey)


def _surfaces(rng: np.random.Generator) -> np.ndarray:
    """The log reflectance of overlapping shapes, each with its own colour, shading and texture."""
    if rng.random() < 0.3:
        return _part_of_a_photo(rng)
    count, labels = int(np.exp(rng.uniform(1.2, 4.2))), np.zeros(_SHAPE, int)
    wobble = rng.choice([0, 0.02, 0.06]) * _noise(rng, 1.1, 2)
    for label, size in enumerate(np.sort(rng.uniform(0.1, 0.7, count - 1) ** 2)[::-1], 1):
        down, across = _place(rng)
        down, across = down + rng.normal(0, 0.2) * across, across * np.exp(rng.normal(0, 0.7))
        distance = np.hypot(down, across) if label % 2 else np.maximum(abs(down), abs(across))
        labels[(distance + wobble)[..., 0] < size] = label
    colours = rng.normal(0, rng.uniform(0.3, 1.1), (count, 1))
    colours = colours + rng.uniform(0.2, 1.5) * _tint(rng, count) + 0.6 * _tint(rng)
    textures = _noise(rng, 0.6, 1.5), _noise(rng, 1.5, 2.5), _part_of_a_photo(rng)
    amounts = np.exp(rng.normal(-1.7, 0.7, (3, 1)) + rng.normal(0, 0.7, (3, count))).clip(max=1)
    return colours[labels] + sum(
        a[labels, None] * x for a, x in zip(amounts, textures, strict=True)
    )


def _lit(rng: np.random.Generator) -> np.ndarray:
    """The log light of surfaces under uneven light, often with shadows and glints."""
    scene = _surfaces(rng) + rng.uniform(0, 0.8) * _noise(rng, 2, 3)
    if rng.random() < 0.45:
        sunlit = 0.5 + 0.5 * np.tanh(
            rng.uniform(1, 8) * (_noise(rng, 1.3, 2.2) - rng.uniform(0, 2))
        )
        scene += sunlit * (rng.uniform(0.7, 2.8) + rng.uniform(0, 0.3) * _WARM)
    if rng.random() < 0.4:
        scene += rng.uniform(1, 4) * (_noise(rng, 0.9, 1.8) - rng.uniform(1.7, 2.6)).clip(0, 1.5)
    return scene


def _sky(rng: np.random.Generator) -> np.ndarray:
    glow = rng.uniform(0, 1) * -np.log(np.hypot(*_place(rng)) + np.exp(rng.uniform(-4, -0.5)))
    cover = np.tanh(_noise(rng, 1.4, 2.2)) * rng.uniform(0, 0.7)
    warmth = rng.normal(-0.25, 0.22) + 0.15 * (glow + cover) + rng.uniform(0, 0.6) * _ROWS
    return rng.uniform(0.3, 3) + glow + cover + rng.uniform(0, 1) * _ROWS + warmth * _WARM


def generate_collage(seed: int) -> np.ndarray:
    """(96, 128, 3) light: lit surfaces, perhaps a sky or windows, lamps, and a lens's blur."""
    rng = np.random.default_rng(seed)
    scene = _lit(rng)
    if (kind := rng.random()) < 0.45:
        skyline = rng.uniform(0.15, 0.65) + rng.uniform(0, 0.2) * _noise(rng, 1, 2.2)
        scene = np.where(skyline > _ROWS, _sky(rng), scene)
    elif kind < 0.75:
        outside = rng.uniform(0.3, 0.8) * _lit(rng) + rng.uniform(1.2, 4.2) - 0.15 * _WARM
        for tall, wide in rng.uniform(0.04, 0.22, (rng.integers(1, 4), 2)):
            down, across = _place(rng)
            panes = (
                (abs(down) < tall) & (abs(across) < wide) & (across % rng.uniform(0.08, 0.5) > 0.02)
            )
            scene = np.where(panes, outside, scene)
    light = np.exp(scene)
    for colour in 0.6 * _tint(rng, int(rng.choice([0, 0, 0, 1, 2, 4, 12]))) + 0.3 * _WARM:
        distance = np.hypot(*_place(rng)) / np.exp(rng.uniform(-5, -3))
        lamp = np.exp(-(np.minimum(distance, 9) ** 2)) + np.exp(rng.uniform(-6, -3)) / (
            1 + distance**2
        )
        light += lamp * np.exp(colour + rng.uniform(2.5, 7))
    light = ndimage.gaussian_filter(light, np.exp(rng.uniform(-1.2, 0.6)), axes=(0, 1))
    return (light + np.exp(rng.uniform(-6, -2.5)) * np.median(light)).astype(np.float32)
