"""`gunet upscale`."""

import argparse
import threading
from pathlib import Path

import numpy as np

from gunet_jax.cli.batch import (
    Destinations,
    Job,
    check_picture_name,
    list_inputs,
    output_file,
    report,
    run_batch,
)
from gunet_jax.errors import InputError
from gunet_jax.media.files import blaming
from gunet_jax.media.formats import PHOTO_SUFFIXES, SAVED_PHOTO_SUFFIXES
from gunet_jax.media.photo import GAIN_MAP, Photo, read_photo, write_picture
from gunet_jax.media.saved_photo import check_can_hold, write_photo
from gunet_jax.refsr.usage import usage_picture
from gunet_jax.zoo.loading import load_upscaler


def _read(path: Path) -> tuple[Photo, np.ndarray]:
    """The photo, and its pixels with any alpha. Of one with a gain map, the SDR picture."""
    photo = read_photo(path)
    if photo.hdr_kind not in (None, GAIN_MAP):
        raise InputError(f"{path}: is HDR ({photo.hdr_kind}), which cannot be upscaled")
    return photo, photo.pixels if photo.alpha is None else np.dstack([photo.pixels, photo.alpha])


def run(args: argparse.Namespace) -> int:
    sources = list_inputs(args.inputs, PHOTO_SUFFIXES)
    others = list_inputs(args.ref, PHOTO_SUFFIXES)
    file = output_file(args.inputs, args.output, SAVED_PHOTO_SUFFIXES)
    destinations = Destinations([*sources, *others], overwrite=args.overwrite)
    check_picture_name("--usage", args.usage, sources)

    def prepare(source: Path) -> Job:
        target = file or Path(args.output, f"{source.stem}.png")
        return destinations.job(source, target, args.usage, ".usage.png")

    model, references = load_upscaler(args.model), [_read(path)[1] for path in others]

    def work(job: Job, cancelled: threading.Event) -> None:
        photo, small = _read(job.source)
        with blaming(job.source):
            check_can_hold(job.target, small)
            result = model.upscale(small, references)
        if references and not result.usage.any():
            report(f"{job.source}: no reference was of use, so it was enlarged on its own")
        write_photo(job.target, result.image, exif=photo.exif, xmp=photo.xmp)
        if job.picture:
            write_picture(job.picture, usage_picture(result))

    return run_batch(sources, prepare, work)
