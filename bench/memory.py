"""Peak resident memory, as Linux records it for each process."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

SECONDS_BETWEEN_LOOKS = 0.25


def peak_mb(pid: int | str = "self") -> float:
    """Zero for a process that has ended and not yet been collected."""
    found = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0.0


@contextmanager
def task_worker_peaks() -> Iterator[dict[int, float]]:
    """The peak of each Ray worker that runs tasks, by process id. Actors are left out."""
    peaks: dict[int, float] = {}
    done = threading.Event()

    def look() -> None:
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error, FileNotFoundError, ProcessLookupError):
                # Ray titles a worker after its function, or after its class if it is an actor.
                title = "".join(process.cmdline()[:1])
                if re.match(r"ray::(IDLE|[a-z_])", title):
                    peaks[process.pid] = peak_mb(process.pid)
                else:
                    peaks.pop(process.pid, None)

    def watch() -> None:
        while not done.wait(SECONDS_BETWEEN_LOOKS):
            look()

    # Looked at throughout, since Ray may end an idle worker before the job does.
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()
    look()
