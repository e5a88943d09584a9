"""Renewing a claim in the background."""

import threading
from collections.abc import Callable
from contextlib import suppress

from hybridray.errors import HybridRayError

STOP_SECONDS = 5  # a beat may be waiting for a store, or for a lock that the stopping thread holds


class Heartbeat:
    """Calls `beat` at intervals until stopped. A beat that cannot reach its store waits for the next."""

    def __init__(self, seconds: float, beat: Callable[[], object]) -> None:
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(seconds, beat), name="heartbeat", daemon=True)
        self._thread.start()

    def _run(self, seconds: float, beat: Callable[[], object]) -> None:
        while not self._stopped.wait(seconds):
            with suppress(OSError, HybridRayError):
                beat()

    def stop(self) -> None:
        self._stopped.set()
        if threading.current_thread() is not self._thread:
            self._thread.join(STOP_SECONDS)
