"""`gunet spectrum`."""

import argparse
import threading
from pathlib import Path

from gunet_jax.cli.batch import Destinations, Job, list_inputs, output_file, run_batch
from gunet_jax.media.files import blaming
from gunet_jax.media.formats import HDR_SUFFIXES, PHOTO_SUFFIXES, hdr_format
from gunet_jax.media.hdr import read_hdr
from gunet_jax.media.photo import read_photo, write_picture
from gunet_jax.metrics.spectral import SMALLEST_SIDE, checkerboard_score
from gunet_jax.reports.pictures import spectrum_picture


def _draw(job: Job, cancelled: threading.Event) -> None:
    source, target, _ = job
    with blaming(source):
        image = read_hdr(source) if hdr_format(source) else read_photo(source).pixels
    write_picture(target, spectrum_picture(image))
    if min(image.shape[:2]) >= SMALLEST_SIDE:
        print(f"{source}: checkerboard score {checkerboard_score(image):.1f} dB\n", end="")


def run(args: argparse.Namespace) -> int:
    sources = list_inputs(args.inputs, PHOTO_SUFFIXES + HDR_SUFFIXES)
    file = output_file(args.inputs, args.output, (".png", ".jpg", ".jpeg"))
    destinations = Destinations(sources, overwrite=args.overwrite)

    def prepare(source: Path) -> Job:
        return destinations.job(source, file or Path(args.output, f"{source.stem}.png"))

    return run_batch(sources, prepare, _draw)
