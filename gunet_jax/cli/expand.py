"""`gunet expand`."""

import argparse
import threading
from pathlib import Path
from typing import NamedTuple

from gunet_jax.errors import InputError
from gunet_jax.inference.batch import Destinations, list_inputs, output_file, run_batch
from gunet_jax.itmo.display import SDR_WHITE_NITS
from gunet_jax.itmo.outputs import write_expanded, write_expanded_video, write_preview
from gunet_jax.media.formats import (
    OUTPUT_SUFFIXES,
    PHOTO_SUFFIXES,
    VIDEO_CONTAINERS,
    VIDEO_SUFFIXES,
)
from gunet_jax.media.photo import read_photo
from gunet_jax.zoo.loading import load

_FORMAT_OF_SUFFIX = {s: name for name, suffixes in OUTPUT_SUFFIXES.items() for s in suffixes}


class _Job(NamedTuple):
    source: Path
    target: Path
    preview: Path | None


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
    if args.preview and (
        len(sources) > 1 or Path(args.preview).suffix.lower() not in PHOTO_SUFFIXES
    ):
        raise InputError("a --preview name must be a picture's, such as x.png, and takes one input")
    destinations = Destinations(sources, overwrite=args.overwrite)

    def prepare(source: Path) -> _Job:
        suffix = ".mp4" if _is_video(source) else OUTPUT_SUFFIXES[args.format or "exr"][0]
        target = destinations.claim(source, file or Path(args.output, source.stem + suffix))
        if args.preview is None or _is_video(source):
            return _Job(source, target, None)
        preview = Path(args.preview or target.with_suffix(".preview.png"))
        return _Job(source, target, destinations.claim(source, preview))

    model = load(args.model)

    def work(job: _Job, cancelled: threading.Event) -> None:
        if _is_video(job.source):
            write_expanded_video(job.source, job.target, model, args.peak_nits, cancelled)
            return
        photo = read_photo(job.source)
        if photo.hdr_kind:
            raise InputError(f"{job.source}: is already HDR ({photo.hdr_kind})")
        light_of = model.tiles(photo.pixels)
        file_format = _FORMAT_OF_SUFFIX[job.target.suffix.lower()]
        write_expanded(job.target, file_format, photo, light_of, peak_nits=args.peak_nits)
        if job.preview:
            write_preview(job.preview, photo, light_of)

    return run_batch(sources, prepare, work)
