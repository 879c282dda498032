"""Decides where each result goes, before anything is computed, and refuses to destroy a file."""

import argparse
import os
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from gunet_jax.cli.pictures import is_marked_picture
from gunet_jax.errors import InputError
from gunet_jax.media import formats
from gunet_jax.media.files import find_files, naming

_PICTURE_SUFFIXES = (*formats.SAVED_PHOTO_SUFFIXES, ".avif", ".bmp")


class Job(NamedTuple):
    source: Path
    target: Path
    picture: Path | None = None
    """A second result to write, that shows something about the first."""
    has_target: bool = False
    """Whether an earlier run wrote the target."""


Work = Callable[[Job], list[str]]
"""Does a job, and returns what the user should know about its source."""


class Plan(NamedTuple):
    jobs: list[Job]
    refusals: int


def report(message: Exception | str) -> None:
    print(f"gunet: {' '.join(str(message).splitlines())}", file=sys.stderr)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _in_folder(folder: Path, suffixes: Collection[str], lesser: Collection[str]) -> list[Path]:
    found = find_files(folder, [*suffixes, *lesser], recursive=False)
    stems = {path.stem for path in found if path.suffix.lower() in suffixes}
    found = [path for path in found if path.suffix.lower() in suffixes or path.stem not in stems]
    others = [p for p in set(folder.iterdir()) - set(found) if p.is_file() and p.name[0] != "."]
    if others:
        kinds = ", ".join(sorted({path.suffix.lower() or "no extension" for path in others})[:8])
        report(f"{folder}: skipped {_count(len(others), 'file')} of other kinds ({kinds})")
    return found


def _list_inputs(
    paths: Iterable[Path], suffixes: Collection[str], lesser: Collection[str] = ()
) -> list[Path]:
    """A folder stands for the files directly in it. A file that is named twice counts once.

    A file with a `lesser` suffix counts only if no other in its folder has the same stem.
    """
    groups = [_in_folder(path, suffixes, lesser) if path.is_dir() else [path] for path in paths]
    return list({os.path.abspath(path): path for group in groups for path in group}.values())


def _is_batch(inputs: Sequence[Path]) -> bool:
    return len(inputs) > 1 or inputs[0].is_dir()


def _output_file(args: argparse.Namespace, suffixes: Collection[str]) -> Path | None:
    """The file that `-o` names, or None if it names a folder."""
    output, path = args.output, Path(args.output)
    if output.endswith(("/", os.sep)) or path.is_dir() or not path.suffix:
        return None
    if _is_batch(args.inputs):
        if path.suffix.lower() in suffixes:
            raise InputError(f"-o {output} is a file's name, but several inputs need a folder")
        return None
    if path.suffix.lower() not in suffixes:
        raise InputError(f"-o {output} must end in one of {', '.join(suffixes)}, or in /")
    return path


class Destinations:
    """Hands out output paths, refusing any that would destroy something.

    Args:
        resume: takes a result that is there, and is newer than its source, as finished.
    """

    def __init__(self, inputs: Iterable[Path], *, overwrite: bool, resume: bool = False) -> None:
        self._inputs = {self._identity(path) for path in inputs if path.exists()}
        self._overwrite, self._resume = overwrite, resume
        self._claimed: dict[str, Path] = {}

    @staticmethod
    def _identity(path: Path) -> tuple[int, int]:
        """The same through links, and through another spelling where case does not matter."""
        status = path.stat()
        return status.st_dev, status.st_ino

    def claim(self, source: Path, target: Path, flag: str = "") -> bool:
        """Whether the target is still to be written. `flag` is the one that named a picture."""
        key = os.path.realpath(target).casefold()
        if key in self._claimed:
            raise InputError(f"{source}: {target} is already the result of {self._claimed[key]}")
        with naming(source):
            exists = target.exists()
            if exists and self._identity(target) in self._inputs:
                raise InputError(f"{target} is an input, which is never overwritten")
            if exists and flag and not is_marked_picture(target):
                raise InputError(
                    f"{flag} would replace {target}, which it did not draw;"
                    f" choose another name, or put every input before {flag}"
                )
            kept = exists and not self._overwrite
            if kept and not (self._resume and target.stat().st_mtime >= source.stat().st_mtime):
                raise InputError(f"{target} exists; pass --overwrite to replace it")
        self._claimed[key] = source
        return not kept


def _plan(
    args: argparse.Namespace,
    sources: Sequence[Path],
    target_of: Callable[[Path], Path],
    *,
    picture: str = "",
    protected: Iterable[Path] = (),
) -> Plan:
    """`picture` is "preview" or "usage", if the command has such a flag."""
    name = getattr(args, picture, None)
    if name and (len(sources) > 1 or Path(name).suffix.lower() not in _PICTURE_SUFFIXES):
        raise InputError(
            f"a --{picture} name must be a picture's, such as x.png, and takes one input"
        )

    def picture_of(source: Path) -> Path | None:
        if name is None or formats.is_video(source):
            return None
        return Path(name or target_of(source).with_suffix(f".{picture}.png"))

    resume = _is_batch(args.inputs) and not args.overwrite
    if resume:
        # Results that an earlier run put beside their sources are not sources themselves.
        pairs = ((s, result) for s in sources for result in (target_of(s), picture_of(s)) if result)
        results = {os.path.abspath(r) for s, r in pairs if os.path.abspath(r) != os.path.abspath(s)}
        sources = [source for source in sources if os.path.abspath(source) not in results]
    destinations = Destinations([*sources, *protected], overwrite=args.overwrite, resume=resume)
    jobs, refusals = [], 0
    for source in sources:
        target, shown = target_of(source), picture_of(source)
        try:
            has_target = not destinations.claim(source, target)
            if shown and not destinations.claim(source, shown, f"--{picture}" if name else ""):
                shown = None
        except InputError as error:
            report(error)
            refusals += 1
            continue
        if shown or not has_target:
            jobs.append(Job(source, target, shown, has_target))
    if finished := len(sources) - len(jobs) - refusals:
        report(f"kept {_count(finished, 'result')} from before; --overwrite makes them again")
    return Plan(jobs, refusals)


def plan_expand(args: argparse.Namespace) -> Plan:
    if not 0 <= args.strength <= 2:
        raise InputError(f"--strength must be from 0 to 2, got {args.strength:g}")
    if args.peak_nits is not None and not 203 < args.peak_nits <= 10000:
        raise InputError(f"--peak-nits must be above 203 and at most 10000, got {args.peak_nits:g}")
    chosen = args.format or "exr"
    # An EXR beside a photo of the same name is most likely a result of that photo.
    scenes = () if chosen in formats.SCENE_FORMATS else formats.HDR_SUFFIXES
    sources = _list_inputs(args.inputs, formats.PHOTO_SUFFIXES + formats.VIDEO_SUFFIXES, scenes)
    video = formats.is_video(sources[0])
    file = _output_file(args, formats.VIDEO_CONTAINERS if video else formats.OUTPUT_FORMATS)
    if file and args.format not in (None, formats.OUTPUT_FORMATS.get(file.suffix.lower())):
        raise InputError(f"--format {args.format} contradicts the extension of {file}")

    def target_of(source: Path) -> Path:
        suffix = ".mp4" if formats.is_video(source) else formats.OUTPUT_SUFFIXES[chosen][0]
        return file or Path(args.output, source.stem + suffix)

    return _plan(args, sources, target_of, picture="preview")


def _png_or(file: Path | None, folder: str) -> Callable[[Path], Path]:
    return lambda source: file or Path(folder, f"{source.stem}.png")


def plan_upscale(args: argparse.Namespace) -> Plan:
    """Also replaces each folder among the references by its photos."""
    sources = _list_inputs(args.inputs, formats.PHOTO_SUFFIXES)
    args.ref = _list_inputs(args.ref, formats.PHOTO_SUFFIXES)
    target_of = _png_or(_output_file(args, formats.SAVED_PHOTO_SUFFIXES), args.output)
    return _plan(args, sources, target_of, picture="usage", protected=args.ref)


def plan_spectrum(args: argparse.Namespace) -> Plan:
    sources = _list_inputs(args.inputs, formats.PHOTO_SUFFIXES + formats.HDR_SUFFIXES)
    return _plan(args, sources, _png_or(_output_file(args, (".png", ".jpg", ".jpeg")), args.output))
