"""Runs many jobs so that no file's failure, of whatever kind, stops the others.

A decoder can crash, and the system can kill a process that takes too much memory. So several
jobs run in a process of their own, which is started again if it dies.
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from gunet_jax.cli.jobs import Job, Plan, report
from gunet_jax.cli.worker import EVENT_MARK, NO_JOB, Event, progress_bars, run_jobs
from gunet_jax.errors import InputError
from gunet_jax.media.files import remove_partial_files

# One file is read or written while another is computed; more would only take memory.
_FILES_AT_ONCE = 3


@contextlib.contextmanager
def leaving_no_partial_files(folders: Collection[Path]) -> Iterator[list[subprocess.Popen]]:
    """Ends the program at once on Ctrl-C or SIGTERM, with the processes in the list it yields.

    Work that is under way is abandoned, since much of it is in libraries that cannot be stopped.
    """
    processes: list[subprocess.Popen] = []

    def clean() -> None:
        for folder in folders:
            remove_partial_files(folder)

    def stop(number: int, frame: object) -> None:
        for process in processes:
            process.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(1)
        clean()
        os._exit(128 + number)

    in_main = threading.current_thread() is threading.main_thread()
    heard = [x for x in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(x) != signal.SIG_IGN]
    before = {number: signal.signal(number, stop) for number in heard if in_main}
    clean()
    try:
        yield processes
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        clean()


def _cause_of_death(status: int) -> str:
    if status == -getattr(signal, "SIGKILL", 9):
        return "the work on it was killed, most likely for lack of memory"
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return f"the work on it crashed ({how})"


def _in_a_process(
    args: argparse.Namespace,
    jobs: Mapping[int, Job],
    at_once: int,
    processes: list[subprocess.Popen],
) -> Iterator[Event]:
    """Tells how each job ended. If the process dies, those under way fail and the rest are left."""
    command = [sys.executable, "-P", "-m", "gunet_jax.cli.worker"]
    inherited = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONIOENCODING": "utf-8:replace"}
    under_way: set[int] = set()
    pipe, began = subprocess.PIPE, False
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, encoding="utf-8", env=os.environ | inherited
    ) as process:
        processes.append(process)
        assert process.stdin and process.stdout
        orders = json.dumps([vars(args), list(jobs.items()), at_once], default=str)
        print(orders, file=process.stdin, flush=True)
        for line in process.stdout:
            printed, _, message = line.partition(EVENT_MARK)
            print(printed, end="")
            if not message:
                continue
            event, began = Event(*json.loads(message)), True
            if event.number == NO_JOB:
                raise InputError(event.lines[0])
            under_way ^= {event.number}
            if event.state != "started":
                yield event
        cause = _cause_of_death(process.wait())
    if not began:
        raise InputError(f"the batch could not start: {cause}")
    for number in sorted(under_way):
        yield Event(number, "failed", [f"{jobs[number].source}: {cause}"])


def _run_apart(
    args: argparse.Namespace,
    jobs: Mapping[int, Job],
    processes: list[subprocess.Popen],
    tell: Callable[[Event], None],
) -> None:
    """A job that fails among others may have suffered from them, so it is tried again alone."""
    waiting = dict(jobs)
    for at_once in (_FILES_AT_ONCE, 1):
        again = {}
        while waiting:
            for event in _in_a_process(args, waiting, at_once, processes):
                job = waiting.pop(event.number)
                if event.state == "failed" and at_once > 1:
                    again[event.number] = job
                else:
                    tell(event)
        waiting = again


def run_batch(args: argparse.Namespace, plan: Plan) -> int:
    """Returns the exit status."""
    jobs, failures = dict(enumerate(plan.jobs)), plan.refusals

    def tell(event: Event) -> None:
        nonlocal failures
        failures += event.state in ("refused", "failed")
        for line in event.lines:
            report(line)

    folders = {path.parent for job in plan.jobs for path in (job.target, job.picture) if path}
    with leaving_no_partial_files(folders) as processes:
        if len(jobs) == 1:
            run_jobs(args, jobs, 1, tell)
        elif jobs:
            tqdm = progress_bars()
            with tqdm(total=len(jobs), unit="file", delay=2, disable=None) as bar:

                def tell_and_count(event: Event) -> None:
                    with tqdm.external_write_mode(file=sys.stderr):
                        tell(event)
                    bar.update()

                _run_apart(args, jobs, processes, tell_and_count)
    return 1 if failures else 0
