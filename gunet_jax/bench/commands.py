"""The `gunet` command as a user meets it: a whole process, on its second run."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
from ml_collections import ConfigDict

from gunet_jax.bench.inputs import photo_of_size, upscaling_pair
from gunet_jax.bench.measure import Record, watch_memory
from gunet_jax.media.files import write_bytes
from gunet_jax.media.photo import encode_jpeg

_PHOTO_SIZES = {"0.3": "640x480", "12": "4000x3000", "120": "12640x9480"}


def _worker_of(batch: psutil.Popen) -> psutil.Process:
    """The command hands several files to a process of their own, which holds the memory."""
    while batch.poll() is None and not batch.children():
        time.sleep(0.01)
    return next(iter(batch.children()), batch) if batch.poll() is None else batch


def _run(work: str, folder: str, command: str, runs: int = 3) -> Record:
    """Times a command by the median of `runs`. With 1, an earlier row must have compiled it."""
    times, peak = [], 0
    for _ in range(runs + (runs > 1)):
        start = time.perf_counter()
        arguments = [sys.executable, "-m", "gunet_jax.cli", *command.split()]
        with psutil.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL) as process:
            watched = _worker_of(process) if "many" in command.split() else process
            peak = watch_memory(watched, lambda process=process: process.poll() is not None)  # type: ignore[misc]
        if process.returncode:
            raise RuntimeError(f"gunet {command} failed")
        times.append(time.perf_counter() - start)
    seconds = float(np.median(times[-runs:]))
    return {"work": work, "implementation": "gunet", "seconds": seconds, "gigabytes": peak / 1e9}


def _upscaling() -> Iterator[Record]:
    with tempfile.TemporaryDirectory() as folder:
        for size in ("512x384", "1920x1080", "2400x2400"):
            for name, photo in zip(("small", "sharp"), upscaling_pair(size), strict=True):
                write_bytes(Path(folder, f"{name}.jpg"), encode_jpeg(photo, quality=92))
            for work, flag in (("no reference", ""), ("one reference", "--ref sharp.jpg")):
                command = f"upscale small.jpg {flag} -o big.png --overwrite"
                yield _run(f"upscale to {size}, {work}", folder, command, 2)


def commands(config: ConfigDict) -> Iterator[Record]:
    return _upscaling() if config.task == "refsr" else _expansion()


def _expansion() -> Iterator[Record]:
    with tempfile.TemporaryDirectory() as folder:

        def save(name: str, size: str) -> None:
            write_bytes(Path(folder, name), encode_jpeg(photo_of_size(size), quality=92))

        def expand(work: str, arguments: str, runs: int = 3) -> Record:
            return _run(f"expand, {work}", folder, f"expand {arguments} --overwrite", runs)

        yield _run("--help", folder, "--help")
        for name, size in _PHOTO_SIZES.items():
            save(f"{name}.jpg", size)
            runs = 1 if name == "120" else 3
            yield expand(f"{name} MP JPEG to EXR", f"{name}.jpg -o {name}.exr", runs)
        for name in ("ultrahdr", "hdr", "png", "avif"):
            expand("", f"0.3.jpg -o out --format {name}", 1)
            runs = 3 if name == "ultrahdr" else 1
            yield expand(f"12 MP JPEG to {name}", f"12.jpg -o out --format {name}", runs)
        for i in range(100):
            save(f"many/{i}.jpg", f"{900 + 7 * i}x{1100 - 5 * i}")
        yield expand("100 JPEGs of about 1 MP, no two of a size", "many -o many-out", 1)
        save("hd.jpg", "1920x1080")
        expand("", "hd.jpg -o hd.exr", 1)
        expand("", "hd.jpg -o gamma.exr --model gamma", 1)
        yield _run("score, 1080p", folder, "score hd.exr gamma.exr")
        yield _run("spectrum, 1080p", folder, "spectrum hd.jpg -o spectrum.png --overwrite")
