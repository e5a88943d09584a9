"""Renewing a claim in the background."""

import threading
from collections.abc import Callable
from contextlib import suppress


class Heartbeat:
    """Calls `beat` at intervals until stopped. A beat that cannot reach its store waits for the next."""

    def __init__(self, seconds: float, beat: Callable[[], object]) -> None:
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(seconds, beat), name="heartbeat", daemon=True)
        self._thread.start()

    def _run(self, seconds: float, beat: Callable[[], object]) -> None:
        while not self._stopped.wait(seconds):
            with suppress(OSError):
                beat()

    def stop(self) -> None:
        self._stopped.set()
        if threading.current_thread() is not self._thread:
            self._thread.join()
