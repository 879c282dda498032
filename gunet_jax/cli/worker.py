"""Does jobs, and tells how each ended. Run as a module, it is the process that a batch starts.

That process reads one line of JSON with its orders, and writes a line for each `Event`.
"""

import argparse
import concurrent.futures
import gc
import importlib
import json
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from gunet_jax.cli.jobs import Job, Work
from gunet_jax.errors import InputError
from gunet_jax.media.files import naming, remove_partial_files

EVENT_MARK = "\x1e"
NO_JOB = -1
_BAR_LOCK = threading.RLock()


class Event(NamedTuple):
    number: int
    """Of the job; `NO_JOB` if the command could not start."""
    state: str
    """One of "started", "done", "refused" for bad input, and "failed" for anything else."""
    lines: list[str]


def progress_bars() -> Any:
    """Returns tqdm, without its lock between processes, of which an abrupt exit would warn."""
    from tqdm import tqdm

    tqdm.set_lock(_BAR_LOCK)
    return tqdm


def import_command(name: str) -> ModuleType:
    """Imports make no garbage, and searching their objects for it would cost half a second."""
    # Pillow warns of odd metadata that it then copes with.
    warnings.filterwarnings("ignore", module="PIL")
    progress_bars()
    gc.disable()
    try:
        importlib.import_module("gunet_jax.inference.compiling").keep_compilations()
        return importlib.import_module(f"gunet_jax.cli.{name}")
    finally:
        gc.freeze()
        gc.enable()


def failure(error: Exception) -> str:
    """One line about an exception that is not the input's fault."""
    text = " ".join(str(error).split())
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in text or "bad_alloc" in text:
        return "there was not enough memory"
    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        "failed through a bug in gunet, not through a fault of the file:"
        f" {type(error).__name__} at {Path(place.filename).name}:{place.lineno}: {text}"
    )


def _attempt(work: Work, number: int, job: Job) -> Event:
    try:
        with naming(job.source):
            return Event(number, "done", [f"{job.source}: {remark}" for remark in work(job)])
    except InputError as error:
        return Event(number, "refused", [str(error)])
    except Exception as error:
        return Event(number, "failed", [f"{job.source}: {failure(error)}"])


def run_jobs(
    args: argparse.Namespace, jobs: Mapping[int, Job], at_once: int, tell: Callable[[Event], None]
) -> None:
    """The work is done in threads, which leaves the main one free to heed a signal at once."""
    work = import_command(args.command).prepare(args)

    def run(number: int) -> None:
        tell(Event(number, "started", []))
        tell(_attempt(work, number, jobs[number]))

    with concurrent.futures.ThreadPoolExecutor(at_once) as threads:
        list(threads.map(run, jobs))


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The batch hears Ctrl-C too, and ends this.
    settings, listed, at_once = json.loads(sys.stdin.readline())
    jobs = {
        number: Job(Path(source), Path(target), picture and Path(picture), has_target)
        for number, (source, target, picture, has_target) in listed
    }
    lock = threading.Lock()

    def tell(event: Event) -> None:
        with lock:
            print(f"{EVENT_MARK}{json.dumps(event)}\n", end="", flush=True)

    def end_with_the_batch() -> None:
        os.read(sys.stdin.fileno(), 1)
        for folder in {job.target.parent for job in jobs.values()}:
            remove_partial_files(folder)
        os._exit(1)

    threading.Thread(target=end_with_the_batch, daemon=True).start()
    try:
        run_jobs(argparse.Namespace(**settings), jobs, at_once, tell)
    except (InputError, OSError) as error:
        tell(Event(NO_JOB, "refused", [str(error)]))


if __name__ == "__main__":
    _serve()
