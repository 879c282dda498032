"""`gunet expand`."""

import argparse
import threading
from pathlib import Path

from gunet_jax.cli.batch import (
    Destinations,
    Job,
    check_picture_name,
    list_inputs,
    output_file,
    run_batch,
)
from gunet_jax.errors import InputError
from gunet_jax.itmo.display import SDR_WHITE_NITS
from gunet_jax.itmo.outputs import write_expanded, write_expanded_video, write_preview
from gunet_jax.media.formats import (
    OUTPUT_SUFFIXES,
    PHOTO_SUFFIXES,
    VIDEO_CONTAINERS,
    VIDEO_SUFFIXES,
)
from gunet_jax.media.photo import read_photo
from gunet_jax.zoo.loading import load_expander

_FORMAT_OF_SUFFIX = {s: name for name, suffixes in OUTPUT_SUFFIXES.items() for s in suffixes}


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def run(args: argparse.Namespace) -> int:
    if not SDR_WHITE_NITS < args.peak_nits <= 10000:
        raise InputError(f"--peak-nits must be above 203 and at most 10000, got {args.peak_nits:g}")
    sources = list_inputs(args.inputs, PHOTO_SUFFIXES + VIDEO_SUFFIXES)
    suffixes = VIDEO_CONTAINERS if _is_video(sources[0]) else _FORMAT_OF_SUFFIX
    file = output_file(args.inputs, args.output, suffixes)
    if file and args.format not in (None, _FORMAT_OF_SUFFIX.get(file.suffix.lower())):
        raise InputError(f"--format {args.format} contradicts the extension of {file}")
    check_picture_name("--preview", args.preview, sources)
    destinations = Destinations(sources, overwrite=args.overwrite)

    def prepare(source: Path) -> Job:
        suffix = ".mp4" if _is_video(source) else OUTPUT_SUFFIXES[args.format or "exr"][0]
        target = file or Path(args.output, source.stem + suffix)
        preview = None if _is_video(source) else args.preview
        return destinations.job(source, target, preview, ".preview.png")

    model = load_expander(args.model)

    def work(job: Job, cancelled: threading.Event) -> None:
        if _is_video(job.source):
            write_expanded_video(job.source, job.target, model, args.peak_nits, cancelled)
            return
        photo = read_photo(job.source)
        if photo.hdr_kind:
            raise InputError(f"{job.source}: is already HDR ({photo.hdr_kind})")
        renditions = model.renditions(photo.pixels, peak_nits=args.peak_nits)
        file_format = _FORMAT_OF_SUFFIX[job.target.suffix.lower()]
        write_expanded(job.target, file_format, photo, renditions, peak_nits=args.peak_nits)
        if job.picture:
            write_preview(job.picture, photo, renditions.light)

    return run_batch(sources, prepare, work)
