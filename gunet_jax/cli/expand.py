"""`gunet expand`, for one file."""

import argparse
from pathlib import Path

from gunet_jax.cli.jobs import Job, Work
from gunet_jax.cli.pictures import write_marked_picture
from gunet_jax.itmo.outputs import write_expanded, write_expanded_video
from gunet_jax.media.formats import is_video
from gunet_jax.media.photo import Photo, read_photo
from gunet_jax.zoo.loading import load_expander


def _write_preview(path: Path, photo: Photo, delivered: Path) -> None:
    """Reads the result back, so that the preview shows what the file holds."""
    from gunet_jax.itmo.preview import preview_picture, reduced_light

    before = reduced_light(photo._replace(gain_map=None))
    if photo.space.is_hdr:  # It has no ordinary picture, so this is what an ordinary screen shows.
        before = before.clip(max=1)
    write_marked_picture(path, preview_picture(before, reduced_light(read_photo(delivered))))


def prepare(args: argparse.Namespace) -> Work:
    model = load_expander(args.model)
    settings = {"strength": args.strength, "peak_nits": args.peak_nits}

    def work(job: Job) -> list[str]:
        if is_video(job.source):
            write_expanded_video(job.source, job.target, model, **settings)
            return []
        photo = read_photo(job.source, with_gain_map=not args.ignore_hdr)
        remarks = [] if job.has_target else write_expanded(job.target, photo, model, **settings)
        if job.picture:
            _write_preview(job.picture, photo, job.target)
        return remarks

    return work
