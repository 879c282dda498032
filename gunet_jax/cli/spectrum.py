"""`gunet spectrum`, for one file."""

import argparse

from gunet_jax.cli.jobs import Job, Work
from gunet_jax.media.color.primaries import BT709
from gunet_jax.media.light import convert
from gunet_jax.media.photo import read_photo, write_picture
from gunet_jax.metrics.spectral import SMALLEST_SIDE, checkerboard_score
from gunet_jax.reports.pictures import spectrum_picture


def _draw(job: Job) -> list[str]:
    photo = read_photo(job.source, with_gain_map=False)
    image = convert(*photo.light(), BT709) if photo.hdr_kind else photo.pixels
    write_picture(job.target, spectrum_picture(image))
    if min(image.shape[:2]) >= SMALLEST_SIDE:
        print(f"{job.source}: checkerboard score {checkerboard_score(image):.1f} dB\n", end="")
    return list(photo.remarks)


def prepare(args: argparse.Namespace) -> Work:
    return _draw
