"""Expands a photo straight into a file format, tile by tile."""

import math
import threading
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from gunet_jax.errors import InputError
from gunet_jax.inference.tiles import TileFunction, map_tiles
from gunet_jax.itmo import display, encoding
from gunet_jax.itmo.expander import Expander, Renditions
from gunet_jax.itmo.sequence import SequenceExpander
from gunet_jax.media.exr import write_exr
from gunet_jax.media.files import blaming
from gunet_jax.media.photo import Photo, write_picture
from gunet_jax.media.pq import write_pq_avif, write_pq_png
from gunet_jax.media.radiance import write_radiance
from gunet_jax.media.ultrahdr import write_ultrahdr
from gunet_jax.ops.exposures import exposure_strip
from gunet_jax.ops.resize import cell_means

_PREVIEW_SIDE = 800


@jax.jit
def _to_half(light: jax.Array) -> jax.Array:
    return jnp.minimum(light, jnp.finfo(jnp.float16).max).astype(jnp.float16)


def write_expanded(
    path: Path, file_format: str, photo: Photo, renditions: Renditions, *, peak_nits: float
) -> None:
    """Only the format's own type is ever held at full size. EXR, PNG and AVIF keep alpha."""
    headroom = peak_nits / display.SDR_WHITE_NITS

    def encoded(encode: Callable[[np.ndarray, jax.Array], jax.Array]) -> np.ndarray:
        source = renditions.light if file_format in ("exr", "hdr") else renditions.screen_gain
        return map_tiles(lambda tile, *place: encode(tile, source(tile, *place)), photo.pixels)

    if file_format == "exr":
        write_exr(path, encoded(lambda _, light: _to_half(light)), photo.alpha)
    elif file_format == "hdr":
        write_radiance(path, encoded(lambda _, light: light))
    elif file_format == "ultrahdr":
        codes = encoded(lambda _, gain: encoding.gain_map_codes(gain, headroom))
        write_ultrahdr(path, photo, codes[..., 0], stops=math.log2(headroom))
    else:
        codes = encoded(encoding.pq_codes)
        if photo.alpha is not None:
            scale = np.uint16(65535 // np.iinfo(photo.alpha.dtype).max)
            codes = np.concatenate([codes, photo.alpha * scale], axis=-1)
        {"png": write_pq_png, "avif": write_pq_avif}[file_format](path, codes)


def write_expanded_video(
    source: Path, target: Path, model: Expander, peak_nits: float, cancelled: threading.Event
) -> None:
    with blaming(source):
        from gunet_jax.media.video import convert_to_hdr10  # PyAV is optional.

    frames = SequenceExpander(model)

    def expand(frame: np.ndarray) -> np.ndarray:
        if cancelled.is_set():
            raise InputError("interrupted")
        return frames.pq_codes(frame, peak_nits / display.SDR_WHITE_NITS)

    convert_to_hdr10(source, target, expand, peak_nits=peak_nits)


def write_preview(path: Path, photo: Photo, light_of: TileFunction) -> None:
    """The light at 0, -2, -4 and -6 stops, side by side."""
    light = map_tiles(light_of, photo.pixels)
    cell = min(-(-max(light.shape) // _PREVIEW_SIDE), *light.shape[:2])
    write_picture(path, np.asarray(exposure_strip(cell_means(jnp.asarray(light), cell))))
