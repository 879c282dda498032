"""Work on many files: where each result goes, and carrying on past the bad ones."""

import concurrent.futures
import os
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from gunet_jax.errors import InputError
from gunet_jax.media.files import blaming, find_files
from gunet_jax.media.formats import PHOTO_SUFFIXES

# One file is read or written while another is computed; more would only take memory.
_FILES_AT_ONCE = 3


class Job(NamedTuple):
    source: Path
    target: Path
    picture: Path | None = None
    """A second result, that shows something about the first."""


def list_inputs(paths: Iterable[Path], suffixes: Collection[str]) -> list[Path]:
    """A folder stands for the files directly in it. A file that is named twice counts once."""
    groups = [find_files(p, suffixes, recursive=False) if p.is_dir() else [p] for p in paths]
    return list({os.path.abspath(path): path for group in groups for path in group}.values())


def output_file(inputs: Sequence[Path], output: str, suffixes: Collection[str]) -> Path | None:
    """The file that `-o` names, or None if it names a folder."""
    path = Path(output)
    if output.endswith(("/", os.sep)) or path.is_dir() or not path.suffix:
        return None
    if len(inputs) > 1 or inputs[0].is_dir():
        if path.suffix.lower() in suffixes:
            raise InputError(f"-o {output} is a file's name, but several inputs need a folder")
        return None
    if path.suffix.lower() not in suffixes:
        raise InputError(f"-o {output} must end in one of {', '.join(suffixes)}, or in /")
    return path


class Destinations:
    """Hands out output paths, refusing any that would destroy something."""

    def __init__(self, inputs: Iterable[Path], *, overwrite: bool) -> None:
        self._inputs = {self._identity(path) for path in inputs if path.exists()}
        self._overwrite = overwrite
        self._claimed: dict[str, Path] = {}

    @staticmethod
    def _identity(path: Path) -> tuple[int, int]:
        """The same through links, and through another spelling where case does not matter."""
        status = path.stat()
        return status.st_dev, status.st_ino

    def _claim(self, source: Path, target: Path) -> Path:
        key = os.path.realpath(target).casefold()
        if key in self._claimed:
            raise InputError(f"{source}: {target} is already the result of {self._claimed[key]}")
        with blaming(source):
            if target.exists() and self._identity(target) in self._inputs:
                raise InputError(f"{target} is an input, which is never overwritten")
            if target.exists() and not self._overwrite:
                raise InputError(f"{target} exists; pass --overwrite to replace it")
        self._claimed[key] = source
        return target

    def job(self, source: Path, target: Path, picture: str | None = None, suffix: str = "") -> Job:
        """An empty name for the picture stands for the target's with `suffix`."""
        target = self._claim(source, target)
        if picture is None:
            return Job(source, target)
        return Job(source, target, self._claim(source, Path(picture or target.with_suffix(suffix))))


def check_picture_name(flag: str, name: str | None, sources: Sequence[Path]) -> None:
    if name and (len(sources) > 1 or Path(name).suffix.lower() not in PHOTO_SUFFIXES):
        raise InputError(f"a {flag} name must be a picture's, such as x.png, and takes one input")


def report(error: InputError | str) -> None:
    tqdm.write(f"gunet: {' '.join(str(error).splitlines())}", file=sys.stderr)


def run_batch(
    sources: Sequence[Path],
    prepare: Callable[[Path], Job],
    work: Callable[[Job, threading.Event], None],
) -> int:
    """Prepares every source in order, then works on them in threads. Returns the exit status.

    Ctrl-C sets the event that `work` is given, which long work should heed.
    """
    cancelled = threading.Event()
    jobs, failures = [], 0
    for source in sources:
        try:
            jobs.append(prepare(source))
        except InputError as error:
            report(error)
            failures += 1
    workers = concurrent.futures.ThreadPoolExecutor(_FILES_AT_ONCE)
    try:
        futures = [workers.submit(work, job, cancelled) for job in jobs]
        for future in tqdm(futures, unit="file", delay=2, disable=len(jobs) < 2 or None):
            try:
                future.result()
            except InputError as error:
                report(error)
                failures += 1
    finally:
        cancelled.set()
        workers.shutdown(cancel_futures=True)
    return 1 if failures else 0
