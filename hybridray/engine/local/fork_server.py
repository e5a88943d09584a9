"""A process that does a worker's imports once, and then forks each worker in milliseconds.

The driver is never forked, since it has threads and open databases. Unlike the fork server of
`multiprocessing`, this one does not import the user's script, which therefore needs no `__main__` guard.
"""

import atexit
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from hybridray.errors import JobFailed

EXIT_SECONDS = 0.5  # for one that has closed its sockets to give its status
# Linux's malloc then asks for huge pages, as NumPy does for its arrays. Models on a CPU run up to 15% faster.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}

_MAIN = """
import gc, sys
requests, preloaded, *sys.path[:] = sys.argv[1:]
del sys.argv[1:]
gc.disable()  # imports leave no garbage
from hybridray.engine.local.serving import fork_workers
for module in preloaded.split():
    __import__(module)
gc.freeze()
gc.enable()
fork_workers(int(requests))
"""


# Those that are on the import path only for a while. A task brings its own path, so they need no new server.
passing_folders: list[str] = []


class Launch(NamedTuple):
    """What a process reads as it starts. It serves only jobs that would start it the same."""

    variables: dict[str, str]
    import_path: list[str]

    @classmethod
    def now(cls, threads: int) -> "Launch":
        import_path = [str(each) for each in sys.path if each not in passing_folders]
        return cls({"OMP_NUM_THREADS": str(threads), **HUGE_PAGES, **os.environ}, import_path)


class ForkServer:
    def __init__(self, launch: Launch, preloaded: Sequence[str]) -> None:
        self.launch = launch
        self.requests, theirs = socket.socketpair()
        self.requests.setblocking(True)  # whatever the program's default timeout
        theirs.setblocking(True)
        arguments = [str(theirs.fileno()), " ".join(preloaded), *launch.import_path]
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-c", _MAIN, *arguments],
                stdin=subprocess.DEVNULL,
                env=launch.variables,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def fork(self, descriptors: list[int]) -> None:
        """It does not wait. If no worker comes of it, the other ends of these are closed."""
        with suppress(ConnectionError):
            socket.send_fds(self.requests, [b"."], descriptors)

    def raise_if_failed(self) -> None:
        """A signal is no failure, since the next job or worker starts another."""
        with suppress(subprocess.TimeoutExpired):
            if (status := self.process.wait(EXIT_SECONDS)) >= 0:
                raise JobFailed(f"a worker process cannot start: Python ended with status {status}")


_running: list[ForkServer] = []  # one at most
_lock = threading.RLock()


def running(launch: Launch, preloaded: Sequence[str] = ()) -> ForkServer:
    with _lock:
        if not (_running and _running[0].launch == launch and _running[0].process.poll() is None):
            stop()
            _running.append(ForkServer(launch, preloaded))
        return _running[0]


def stop() -> None:
    """Its workers go on."""
    with _lock:
        while _running:
            with (server := _running.pop()).process, server.requests:
                server.process.kill()


def _disown() -> None:
    """In a fork of the driver."""
    global _lock
    _lock = threading.RLock()
    while _running:
        (server := _running.pop()).requests.close()
        server.process.poll()  # or `subprocess` would warn of a child that nobody has waited for


atexit.register(stop)
os.register_at_fork(after_in_child=_disown)
