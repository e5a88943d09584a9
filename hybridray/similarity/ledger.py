"""One process's view of an edition of a workflow, kept within about a second of the metastore's."""

import logging
import os
import threading
import time
from collections.abc import Callable

from hybridray.errors import HybridRayError
from hybridray.model import cells
from hybridray.similarity import records
from hybridray.similarity.records import RUN, STATE
from hybridray.similarity.reports import Run
from hybridray.similarity.representatives import COLLECTION, KEY, Representatives
from hybridray.similarity.state import State
from hybridray.stores.metastore import Cell, Metastore

SYNC_SECONDS = 1.0

log = logging.getLogger("hybridray.similarity")


class Ledger:
    """A synced write for each run would cost more than a hit does, so runs are written in groups.

    Hold `lock` to use `state` or `representatives`.
    """

    def __init__(self, metastore: Metastore, name: str, edition: str) -> None:
        self.metastore = metastore
        self.name = name
        self.edition = edition
        self.lock = threading.RLock()
        self.state = State()  # with this process's news
        self.representatives = Representatives()
        self._id = records.id_of(name, edition)
        self._news = State()
        self._runs: list[Cell] = []
        self._batches: int | None = None  # that the representatives here take in
        self._due = 0.0
        self._process = os.getpid()
        self._timer: threading.Timer | None = None

    def refresh(self, force: bool = False) -> None:
        with self.lock:
            if force or time.monotonic() > self._due:
                self._adopt(self._stored()[1])
                self._due = time.monotonic() + SYNC_SECONDS

    def note(self, change: Callable[[State], object]) -> None:
        with self.lock:
            change(self.state)
            change(self._news)

    def record(self, run: Run) -> None:
        with self.lock:
            self._runs.append(records.run_cell(self.name, run))
            if self._timer is None:
                self._timer = threading.Timer(SYNC_SECONDS, self.try_to_flush)
                self._timer.daemon = False  # so that a program which just ends still writes its last runs
                self._timer.start()

    def try_to_flush(self) -> None:
        """An outage must not cost the caller a result that took hours. The next flush tries again."""
        try:
            self.flush()
        except HybridRayError as error:
            log.warning("the last runs of the workflow %r are not recorded yet: %s", self.name, error)

    def flush(self) -> None:
        with self.lock:
            if self._timer:
                self._timer.cancel()
                self._timer = None
            changes = self.representatives.cells() | {RUN: self._runs}
            if changes := {feature: some for feature, some in changes.items() if some}:
                self.metastore.write(COLLECTION, changes)
                self.representatives.unwritten, self._runs = {}, []
            if added := [id for id, _, key in changes.get(KEY, ()) if key]:
                self._news.add(State(batches=1, recent=[[min(added), max(added)]]))
            if self._news != State():
                self._publish()

    def close(self) -> None:
        if self._process == os.getpid():  # a forked child leaves its parent's runs alone
            self.try_to_flush()

    def _stored(self) -> tuple[bytes | None, State]:
        (packed,) = self.metastore.read_one(COLLECTION, [STATE], self._id)
        return packed, State.from_bytes(packed)

    def _publish(self) -> None:
        while True:
            packed, state = self._stored()
            self._start_afresh_if_forgotten(state)
            state.add(self._news)
            state.written = cells.now()
            state.born = state.born or state.written
            if self.metastore.swap(COLLECTION, STATE, self._id, packed, state.to_bytes()):
                break
        self._news = State()
        self._adopt(state)
        if packed is None:
            records.erase_old_editions(self.metastore, self.name)

    def _start_afresh_if_forgotten(self, stored: State) -> None:
        if self.state.born not in (0, stored.born):
            self.state, self._news, self._batches = State(), State(), None
            self.representatives = Representatives()

    def _adopt(self, stored: State) -> None:
        """Takes in the representatives that others have added, reading all only when far behind."""
        self._start_afresh_if_forgotten(stored)
        if self._batches is None or (behind := stored.batches - self._batches) > len(stored.recent):
            self.representatives.load(self.metastore, *records.under(self.name, self.edition))
        elif behind > 0:
            for first, last in stored.recent[-behind:]:
                self.representatives.load(self.metastore, first, last + b"\0")
        self._batches = stored.batches
        stored.add(self._news)
        self.state = stored
