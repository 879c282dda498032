"""`gunet upscale`, for one file."""

import argparse
import functools
from pathlib import Path

import numpy as np

from gunet_jax.cli.jobs import Job, Work
from gunet_jax.cli.pictures import write_marked_picture
from gunet_jax.errors import InputError
from gunet_jax.media.color.spaces import SRGB, ColorSpace
from gunet_jax.media.gain_map import GainMap
from gunet_jax.media.photo import Photo, read_photo
from gunet_jax.media.saved_photo import check_can_hold, write_photo
from gunet_jax.refsr.usage import usage_picture
from gunet_jax.zoo.loading import load, load_upscaler


def _with_alpha(colors: np.ndarray, alpha: np.ndarray | None) -> np.ndarray:
    return colors if alpha is None else np.dstack([colors, alpha])


def _read(path: Path, *, with_gain_map: bool) -> Photo:
    photo = read_photo(path, with_gain_map=with_gain_map)
    if photo.space.is_hdr:
        raise InputError(f"{path}: is HDR ({photo.hdr_kind}), which cannot be upscaled")
    return photo


def _enlarged(gain_map: GainMap) -> GainMap:
    return GainMap(load("bicubic")(gain_map.codes), gain_map.coding)


def prepare(args: argparse.Namespace) -> Work:
    model = load_upscaler(args.model)
    others = [_read(Path(path), with_gain_map=False) for path in args.ref]

    @functools.lru_cache(2)
    def references_in(space: ColorSpace) -> list[np.ndarray]:
        return [_with_alpha(other.in_space(space), other.alpha) for other in others]

    def work(job: Job) -> list[str]:
        photo = _read(job.source, with_gain_map=True)
        check_can_hold(job.target, photo)
        # The photo keeps its own codes and profile, so it is the references that are converted.
        channels = photo.codes.shape[-1]
        references = references_in(photo.space if channels == 3 else SRGB)
        result = model.upscale(_with_alpha(photo.codes, photo.alpha), references)
        remarks = list(photo.remarks)
        if references and not result.usage.any():
            remarks.append("no reference was of use, so it was enlarged on its own")
        if not job.has_target:
            big = photo._replace(
                codes=result.image[..., :channels],
                alpha=None if photo.alpha is None else result.image[..., channels:],
                gain_map=photo.gain_map and _enlarged(photo.gain_map),
                jpeg=None,
            )
            remarks += write_photo(job.target, big)
        if job.picture:
            write_marked_picture(job.picture, usage_picture(result))
        return remarks

    return work
