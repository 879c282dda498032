"""Reads any supported HDR file as (H, W, 3) float32 linear BT.709."""

from pathlib import Path

import netpbmfile
import numpy as np

from gunet_jax.errors import InputError
from gunet_jax.media.exr import read_exr
from gunet_jax.media.files import blaming, check_size
from gunet_jax.media.formats import hdr_format
from gunet_jax.media.radiance import read_radiance


def _read_pfm(path: Path) -> np.ndarray:
    with netpbmfile.NetpbmFile(path) as file:
        check_size(file.width, file.height)
        # Rows are stored from the bottom up.
        return np.broadcast_to(np.atleast_3d(file.asarray()[::-1]), (file.height, file.width, 3))


_READERS = {"exr": read_exr, "hdr": read_radiance, "pfm": _read_pfm}


def read_hdr(path: Path) -> np.ndarray:
    """NaN and negative values become 0, and infinite ones the brightest finite value."""
    with blaming(path), np.errstate(all="ignore"):
        if not (name := hdr_format(path)):
            raise InputError("not an OpenEXR, Radiance or PFM file")
        light = _READERS[name](path).astype(np.float32)
    light = np.fmax(light, 0)
    return np.minimum(light, light.max(initial=0, where=np.isfinite(light)))
