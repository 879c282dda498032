"""Which scenes train and which validate, and how they reach the device."""

import concurrent.futures
import functools
import re
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from absl import logging
from ml_collections import ConfigDict
from PIL import Image

from gunet_jax.itmo.data.overlays import is_page
from gunet_jax.itmo.data.scenes import generate_scene, scene_from_photo
from gunet_jax.itmo.data.views import Pool, pack
from gunet_jax.media.files import find_files, fingerprint
from gunet_jax.media.formats import PHOTO_SUFFIXES
from gunet_jax.media.hdr import find_hdr_files, read_hdr
from gunet_jax.media.photo import read_8_bits
from gunet_jax.training.pools import Rotation

_MOST_VALIDATION_SCENES = 32


class Scene(NamedTuple):
    name: str
    read: Callable[[], np.ndarray]
    odds: float = 1.0
    photo: Path | None = None
    """A real photo of the scene, if one lies beside it under the same name."""


def _hash(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def scenes_in(folder: Path) -> list[Scene]:
    paths = find_hdr_files(folder)
    hdr_files = set(paths)
    photos = {
        path.with_suffix(""): path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in PHOTO_SUFFIXES and path not in hdr_files
    }
    return [
        Scene(
            path.relative_to(folder).as_posix(),
            functools.partial(read_hdr, path),
            photo=photos.get(path.with_suffix("")),
        )
        for path in paths
    ]


def place_of(name: str) -> str:
    """Names that differ only by a number were taken at one place."""
    return re.sub(r"[\d\W_]+", " ", name.rsplit(".", 1)[0].lower()).strip()


def split_by_place(scenes: Sequence[Scene], fraction: float) -> tuple[list[Scene], list[Scene]]:
    """Returns (training, validation), with `fraction` of the places in the second."""
    places = [place_of(scene.name) for scene in scenes]
    if len(set(places)) == 1:
        logging.warning("The file names show no places, so validation is split by file.")
        places = [scene.name for scene in scenes]
    if len(scenes) == 1:
        logging.warning("With one image, validation scores what was trained on.")
        return list(scenes), list(scenes)
    ranked = sorted(set(places), key=lambda place: (_hash(place), place))
    held_out = set(ranked[: np.clip(round(fraction * len(ranked)), 1, len(ranked) - 1)])
    return (
        [scene for scene, place in zip(scenes, places, strict=True) if place not in held_out],
        [scene for scene, place in zip(scenes, places, strict=True) if place in held_out],
    )


def limit_size(light: np.ndarray, longest_side: int) -> np.ndarray:
    """Averages (H, W, 3) light down until it fits; smaller images stay as they are."""
    scale = longest_side / max(light.shape[:2])
    if scale >= 1:
        return light
    size = (max(round(light.shape[1] * scale), 1), max(round(light.shape[0] * scale), 1))
    planes = [Image.fromarray(light[..., i]).resize(size, Image.Resampling.BOX) for i in range(3)]
    return np.dstack([np.asarray(plane) for plane in planes])


def _as_half(light: np.ndarray) -> np.ndarray:
    """Light has no unit here, so its median can be put where float16 has the most room."""
    lit = light[::3, ::3][light[::3, ::3] > 0]
    with np.errstate(over="ignore"):
        light = light / (4 * np.median(lit)) if lit.size else light
    return np.minimum(light, np.finfo(np.float16).max).astype(np.float16)


def _read_as_scene(path: Path) -> np.ndarray:
    return scene_from_photo(read_8_bits(path), _hash(path.name))


class Dataset:
    """The scenes that `config.data` names. At most `pool_images` of them are read at a time."""

    def __init__(self, config: ConfigDict, shares: int = 1) -> None:
        self._config = config
        self.pages: list[Path] = []
        """The photos that show paper or a backdrop, and so make no scenes."""
        files = []
        if config.train_dir:
            files += find_hdr_files(Path(config.train_dir))
            scenes = scenes_in(Path(config.train_dir))
            self.training, self.validation = split_by_place(scenes, config.validation_fraction)
        else:
            logging.info(
                "No data.train_dir: using %d GENERATED scenes, not real HDR images.",
                config.generated_scenes,
            )
            scenes = [
                Scene(f"generated {seed}", functools.partial(generate_scene, seed))
                for seed in range(config.generated_scenes)
            ]
            held_out = max(round(config.validation_fraction * len(scenes)), 1)
            self.training, self.validation = scenes[held_out:], scenes[:held_out]
        self.validation = self.validation[:: -(-len(self.validation) // _MOST_VALIDATION_SCENES)]
        if config.photo_dir:
            photos = find_files(Path(config.photo_dir), PHOTO_SUFFIXES)
            files += photos
            if config.overlays:
                self.pages = [path for path in photos if is_page(read_8_bits(path))]
                photos = [path for path in photos if path not in self.pages]
            odds = config.photo_share / (1 - config.photo_share) * len(self.training)
            self.training += [
                Scene(path.name, functools.partial(_read_as_scene, path), odds / len(photos))
                for path in photos
            ]
        self.fingerprint = fingerprint(files)
        self._rotation = Rotation(self.training, config.pool_images, shares)
        self.fits_one_pool = self._rotation.fits_one_pool

    def _pack(self, scenes: Sequence[Scene], capacity: int = 0) -> Pool:
        def read(scene: Scene) -> np.ndarray:
            return _as_half(limit_size(scene.read(), self._config.longest_side))

        # Few threads, because each holds a whole image, and a 16K panorama is gigabytes.
        with concurrent.futures.ThreadPoolExecutor(4) as readers:
            images = list(readers.map(read, scenes))
        return pack(images, [scene.odds for scene in scenes], capacity)

    def training_pool(self, index: int) -> Pool:
        capacity = 0 if self.fits_one_pool else self._rotation.size * self._config.longest_side**2
        return self._pack(self._rotation.pool(index), capacity)

    def validation_pool(self) -> Pool:
        return self._pack(self.validation)
