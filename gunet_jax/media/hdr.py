"""Reads any HDR file as (H, W, 3) float32 linear BT.709."""

from pathlib import Path

import numpy as np

from gunet_jax.errors import InputError
from gunet_jax.media.color.primaries import BT709
from gunet_jax.media.files import find_files, naming
from gunet_jax.media.formats import HDR_SUFFIXES, PHOTO_SUFFIXES
from gunet_jax.media.light import convert
from gunet_jax.media.photo import open_container, read_photo


def read_hdr(path: Path) -> np.ndarray:
    """NaN and negative values become 0, and infinite ones the brightest finite value.

    In the light of a gain map, PQ or HLG, 1.0 is SDR white.
    """
    photo = read_photo(path)
    if not photo.hdr_kind:
        raise InputError("; ".join([f"{path}: is an ordinary photo, and not HDR", *photo.remarks]))
    return convert(*photo.light(), BT709)


def _is_hdr(path: Path) -> bool:
    if path.suffix.lower() in HDR_SUFFIXES:
        return True
    try:
        with naming(path):
            container = open_container(path.read_bytes())
    except InputError:
        return False  # Whatever else lies among the HDR files need not be readable.
    return bool(container.gain_map or (container.space and container.space.is_hdr))


def find_hdr_files(folder: Path) -> list[Path]:
    """The files in and below a folder that `read_hdr` takes. Ordinary photos are passed over."""
    found = list(filter(_is_hdr, find_files(folder, HDR_SUFFIXES + PHOTO_SUFFIXES)))
    if not found:
        raise InputError(f"{folder}: holds no {', '.join(HDR_SUFFIXES)} files and no HDR photos")
    return found
