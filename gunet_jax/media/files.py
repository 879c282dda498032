"""Finding input files, reporting unreadable ones, and writing without leaving half a file."""

import contextlib
import hashlib
import os
import re
import secrets
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from gunet_jax.errors import InputError

MAX_PIXELS = 250_000_000
_FINGERPRINT_BYTES = 1 << 16


class FileError(InputError):
    """Already names the file at fault."""


def find_files(folder: Path, suffixes: Collection[str], *, recursive: bool = True) -> list[Path]:
    """The files with one of `suffixes`, sorted. Hidden ones, like macOS's `._x.exr`, are not."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    found = sorted(
        path
        for path in folder.glob("**/*" if recursive else "*")
        if path.suffix.lower() in suffixes
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not found:
        raise InputError(f"{folder}: holds no {', '.join(suffixes)} files")
    return found


def fingerprint(paths: Iterable[Path]) -> str:
    """Identifies files by name, size and both ends, so a folder may move and may be huge."""
    digest = hashlib.sha256()
    for path in paths:
        size = path.stat().st_size
        digest.update(os.fsencode(f"{path.name}/{size}/"))
        with path.open("rb") as file:
            digest.update(file.read(_FINGERPRINT_BYTES))
            file.seek(max(size - _FINGERPRINT_BYTES, 0))
            digest.update(file.read())
    return digest.hexdigest()[:16]


def check_size(width: int, height: int) -> None:
    """Refuses a header's size before any memory is taken for it."""
    if width * height > MAX_PIXELS:
        raise InputError(f"{width}x{height} is past the limit of {MAX_PIXELS // 10**6} megapixels")
    if min(width, height) < 1:
        raise InputError(f"a {width}x{height} image has no pixels")


def parse_size(text: str) -> tuple[int, int]:
    """Returns the (width, height) that "WxH" names."""
    if not (found := re.fullmatch(r"\s*(\d+)[xX](\d+)\s*", text)):
        raise InputError(f"a size must look like 1920x1080, got {text!r}")
    width, height = map(int, found.groups())
    check_size(width, height)
    return width, height


def _cause(error: BaseException) -> str:
    cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(cause.split())


@contextlib.contextmanager
def decoding(faults: type[Exception] = Exception) -> Iterator[None]:
    """Goes round a call to a library that parses a file: what it raises is the file's fault."""
    try:
        yield
    except (InputError, MemoryError, ImportError):
        raise
    except faults as error:  # Codecs share no base class.
        raise InputError(_cause(error)) from error


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Puts the file's name before bad input and system errors. Bugs pass through as they are."""
    try:
        yield
    except FileError:
        raise
    except (InputError, OSError) as error:
        raise FileError(f"{path}: {_cause(error)}") from error


@contextlib.contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turns whatever a library raises about a file into one line that names the file."""
    with naming(path), decoding():
        yield


@contextlib.contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yields a hidden path to write, which replaces `path` only if the block succeeds."""
    partial = path.with_name(f".gunet-{os.getpid()}-{secrets.token_hex(8)}.partial")
    with naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Removes what `writing` has left there in this process, or in one that no longer runs."""
    with contextlib.suppress(OSError):
        for partial in folder.glob(".gunet-*.partial"):
            import psutil  # It is slow to import, and there is seldom anything to remove.

            writer = partial.name.split("-")[1]
            if not writer.isdecimal():
                continue
            if int(writer) == os.getpid() or not psutil.pid_exists(int(writer)):
                partial.unlink(missing_ok=True)


def write_bytes(path: Path, *parts: bytes | bytearray | memoryview) -> None:
    with writing(path) as partial, partial.open("wb") as file:
        file.writelines(parts)
